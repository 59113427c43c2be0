import pytest

from vpntk_jax import InputError
from vpntk_jax.privacy.dossier import Dossier, dossier_from


def test_flags_override_a_file_as_windows_saves_it(tmp_path):
    (path := tmp_path / "about.toml").write_bytes('\ufeffTitle = "Zoë"\r\nnote = "a"\r\n'.encode())
    assert dossier_from(path, note="b", purpose=None) == Dossier(title="Zoë", note="b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'titel = "x"', "it has titel"),
        (b"title = Chests", "must be TOML"),
        ('title = "é"'.encode("cp1252"), "UTF-8"),
        (b"title = 2026", "must be text"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "about.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        dossier_from(path)
