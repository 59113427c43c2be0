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


@pytest.mark.parametrize("name", ["run/a/s.json", "in/s.json", "run/out/s.json", "file.json"])
def test_nothing_sensitive_enters_a_runs_folder_by_any_link(tmp_path, name):
    (tmp_path / "run/images").mkdir(parents=True)
    (tmp_path / "safe").mkdir()
    (tmp_path / "run/privacy.json").write_text('{"mechanisms": []}')
    for link, target in {"in": "run/images", "run/out": "safe", "file.json": "run/s.json"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    with pytest.raises(InputError, match="is published"):
        outputs.claim_sensitive(tmp_path / name, ".json", SCORES)
    assert not (tmp_path / "run/a").exists()
    outputs.claim_sensitive(tmp_path / "run/../safe/s.json", ".json", SCORES)


def test_another_programs_privacy_json_marks_no_folder(tmp_path):
    (tmp_path / "privacy.json").write_text('{"cookies": false}')
    assert outputs.publishable_folder(tmp_path / "scores.json") is None


@pytest.mark.parametrize(
    ("content", "is_own"),
    [
        (b"file,p\r\na.png,0.5\r\n", True),
        (b"file,p,reader\r\na.png,0.5,Roe\r\n", False),
        (b"file,patient\r\na.png,7\r\n", False),
        (b"file,p\r\na.png,0.5\r\nb.png,high\r\n", False),
        (b"file,p\r\na.png,0.5,checked\r\n", False),
        (b"file,p\r\n\xe9.png,0.5\r\n", False),
    ],
)
def test_a_table_is_ours_only_as_a_whole(tmp_path, content, is_own):
    (path := tmp_path / "t.csv").write_bytes(content)
    recognise = outputs.csv_with(["file", "p"].__eq__, lambda row: float(row["p"]) <= 1)
    assert recognise(path) is is_own
