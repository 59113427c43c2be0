import zipfile

import numpy as np
import pytest

from tests.pages import Page
from vpntk_jax.cli.main import main


@pytest.fixture
def train(tmp_path, clusters, monkeypatch):
    monkeypatch.chdir(tmp_path)
    persons = [f"Roe{row // 2}" for row in range(1500)]
    np.savez("insects.npz", features=clusters[0], labels=clusters[1], mrn=persons)
    flags = ["--data=insects.npz", "--classes=ant,bee,cat", "--person_column=mrn", "--out=run"]
    return lambda *more: main(["train", *flags, *more])


def test_the_operators_words_reach_the_archive_and_a_typo_is_mended_for_free(train, tmp_path):
    (tmp_path / "about.toml").write_text('title = "Insects"\noperator = "Hive"\npurpose = "Old"')
    for recipient in ("Anthil", "Ant hill"):
        words = ["--dossier=about.toml", "--purpose=Teaching", f"--recipient={recipient}"]
        assert train("--epsilon=1", "--note=Spring", *words) == 0
    assert main(["pack", "--run=run", "--out=run.zip"]) == 0
    with zipfile.ZipFile("run.zip") as archive:
        text = Page(tmp_path / archive.extract("report.html")).text
        assert not any(b"Roe" in archive.read(name) for name in archive.namelist())
    said = "Data set Insects Purpose Teaching Operator Hive Recipient Ant hill Note Spring"
    assert f"{said} Persons By the column or tag “mrn”" in text


def test_weak_protection_is_the_first_thing_said(train, tmp_path, capsys):
    assert train("--epsilon=100") == 0
    assert capsys.readouterr().err.startswith("Weak protection")
    assert Page(tmp_path / "run/report.html").text.startswith("Weak protection")
    for flag in ("--run=run", "--data=insects.npz"):
        assert main(["budget", flag]) == 0
        assert (said := capsys.readouterr().out).startswith("Weak protection")
    assert "Left: nothing" in said
