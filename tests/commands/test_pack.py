import hashlib
import os
import zipfile

import pytest

from tests.claims import privacy_of, write_run
from vpntk_jax import InputError, budget
from vpntk_jax.commands.pack import pack


def test_the_archive_has_the_runs_files_and_no_trace_of_the_machine(tmp_path):
    run = write_run(tmp_path / "run", classes=("é 1", "b"))
    files = {p.relative_to(run).as_posix(): p.read_bytes() for p in run.rglob("*") if p.is_file()}
    first = pack(run, out=tmp_path / "run.zip").read_bytes()
    (run / ".DS_Store").write_bytes(b"names")
    os.utime(run / "grid.png", (1e9, 1e9))
    (run / "labels.csv").chmod(0o600)
    assert pack(run, out=tmp_path / "run.zip").read_bytes() == first

    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        packed = {name: archive.read(name) for name in archive.namelist()}
        archive.extractall(received := tmp_path / "received")
    sums = packed.pop("SHA256SUMS").decode().splitlines()
    assert packed == files
    assert sums == [f"{hashlib.sha256(files[n]).hexdigest()}  {n}" for n in sorted(files)]
    assert budget(run=received)["holds"]
    with pytest.raises(InputError, match="unpack it"):
        budget(run=tmp_path / "run.zip")
    (received / "README.md").write_bytes(files["README.md"] + b"Approved.")
    assert "changed since it was packed" in budget(run=received)["fault"]


@pytest.mark.parametrize(
    ("made", "message"),
    [
        ({"privacy": privacy_of(private=False)}, "seeded"),
        ({"privacy": privacy_of(rho=1e-3)}, "recomputed"),
        ({"backbone": {"name": "/home/roe/vit"}}, "local path"),
    ],
)
def test_what_may_not_be_published_is_not_packed(tmp_path, made, message):
    with pytest.raises(InputError, match=message):
        pack(write_run(tmp_path / "run", **made), out=tmp_path / "run.zip")
    assert not (tmp_path / "run.zip").exists()


def test_no_foreign_file_is_packed_or_replaced(tmp_path, caplog):
    run = write_run(tmp_path / "run", privacy_of(epsilon=100))
    with zipfile.ZipFile(tmp_path / "films.zip", "w") as archive:
        archive.writestr("SHA256SUMS", "")
    caplog.clear()
    for out, message in ((tmp_path / "films.zip", "not be replaced"), (run / "a.zip", "lies in")):
        with pytest.raises(InputError, match=message):
            pack(run, out=out)
    assert caplog.messages[0].startswith("Weak protection")
    (run / "scores.json").write_text("{}")
    with pytest.raises(InputError, match=r"scores\.json"):
        pack(run, out=tmp_path / "run.zip")
