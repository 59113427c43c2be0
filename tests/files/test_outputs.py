import pytest

from vpntk_jax import InputError
from vpntk_jax.files import outputs

SCORES = outputs.json_with("accuracy", "private")


@pytest.mark.parametrize("content", [b'{"accuracy": 1}', b'["accuracy", "private"]', b"\xff{"])
def test_another_kind_of_file_is_not_claimed(tmp_path, content):
    (path := tmp_path / "scores.json").write_bytes(content)
    with pytest.raises(InputError, match="will not be replaced"):
        outputs.claim(path, ".json", SCORES)


@pytest.mark.parametrize("content", [b"", b'{"accuracy": 1, "private": false, "auc": 1}'])
def test_an_empty_file_or_an_earlier_output_is_claimed_untouched(tmp_path, content):
    (path := tmp_path / "scores.JSON").write_bytes(content)
    outputs.claim(path, ".json", SCORES)
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["Privacy.json", "holdout.json", "scores.csv", "folder.json"])
def test_names_that_would_mislead_are_refused(tmp_path, name):
    (tmp_path / "privacy.json").touch()
    (tmp_path / "folder.json").mkdir()
    with pytest.raises(InputError, match="its own"):
        outputs.claim(tmp_path / name, ".json", SCORES)
