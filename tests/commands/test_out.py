"""What every command may write where, tried through the binary."""

import shutil

import numpy as np
import pytest

from vpntk_jax.cli.main import main

TRAIN = "train --classes=ant,bee,cat --epsilon=1 --ledger=none --data=insects.npz"
SENSITIVE = [
    "predict --model=run --data=insects.npz --out={}/answers.csv",
    "evaluate --model=run --real=insects.npz --out={}/scores.json",
    "preview --data=photos --out={}/preview",
    "diagnose --data=insects.npz --out={}/diagnosis",
    "features --data=photos --out={}/features.npz",
]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, clusters, stripes, write_folder):
    folder = tmp_path_factory.mktemp("out")
    np.savez(folder / "insects.npz", features=clusters[0][:300], labels=clusters[1][:300])
    write_folder(folder / "photos", stripes[0][::15], stripes[1][::15])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main([*TRAIN.split(), "--out=run"]) == 0
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(prepared, tmp_path / "here"))
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("command", SENSITIVE)
def test_nothing_sensitive_is_written_into_a_run(here, capsys, command):
    before = contents(here)
    assert main(command.format("run").split()) == 1
    assert "is a run's folder" in capsys.readouterr().err
    assert contents(here) == before


@pytest.mark.parametrize("command", SENSITIVE[:3])
def test_sensitive_outputs_are_their_owners_and_no_run_joins_them(here, capsys, command):
    assert main(command.format("new").split()) == 0
    before = contents(here / "new")
    assert {path.stat().st_mode & 0o077 for path in before} == {0}
    assert main([*TRAIN.split(), "--out=new"]) == 1
    assert "not written by this run" in capsys.readouterr().err
    assert contents(here / "new") == before


@pytest.mark.parametrize(
    "flags", ["--out=.", "--out=photos", "--out=new --labels=new/t.csv", "--out=run/inner"]
)
def test_a_run_stays_apart_from_its_inputs(here, capsys, flags):
    before = contents(here)
    assert main([*TRAIN.split(), *flags.split()]) == 1
    assert "another --out" in capsys.readouterr().err
    assert contents(here) == before


@pytest.mark.parametrize(
    "table",
    ["file,label,probability,reader\n1,ant,0.5,Roe\n", "file,label,probability\n1,ant,low\n"],
)
def test_a_users_table_that_begins_like_ours_is_kept(here, table):
    (here / "answers.csv").write_text(table)
    assert main(SENSITIVE[0].format(".").split()) == 1
    assert (here / "answers.csv").read_text() == table
