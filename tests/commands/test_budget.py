import shlex

import numpy as np
import pytest

import vpntk_jax
from tests.pages import Page
from vpntk_jax.cli.main import main


@pytest.fixture
def data(tmp_path, clusters, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "the state"))
    monkeypatch.chdir(tmp_path)
    np.savez("insects.npz", features=clusters[0], labels=clusters[1])
    return "--data=insects.npz"


def train(data, out, *more):
    return main(["train", data, "--classes=ant,bee,cat", "--epsilon=1", f"--out={out}", *more])


@pytest.mark.parametrize("ledger", [(), ("--ledger=our ledger.json",)])
def test_the_command_in_a_second_spends_refusal_works_as_pasted(data, capsys, ledger):
    assert not ledger or main(["budget", *ledger, "--total_epsilon=1"]) == 0
    assert (train(data, "one", *ledger), train(data, "two", *ledger)) == (0, 1)
    assert main(shlex.split(capsys.readouterr().err.rpartition("vpntk ")[2])) == 0
    assert (train(data, "two", *ledger), train(data, "three", *ledger)) == (0, 1)
    balance = vpntk_jax.budget(data="insects.npz")
    assert [spend["out"] for spend in balance["spends"]] == ["one", "two"]
    assert balance["epsilon"] == pytest.approx(1.466, abs=1e-3)


def test_a_default_ledger_can_be_given_its_total_beforehand(data, tmp_path, capsys):
    assert main(["budget", data, "--total_epsilon=50"]) == 0
    assert capsys.readouterr().err.startswith("Weak protection. Once this total is spent")
    assert train(data, "one", "--note=<i>First") == 0
    assert main(["budget", data, "--out=spends.html"]) == 0
    text = Page(tmp_path / "spends.html").text
    assert all(fact in text for fact in ("Total ε = 50", "Spent ε = 1 ", "<i>First"))


def test_a_new_ledger_is_its_owners_and_a_shared_one_keeps_its_mode(tmp_path):
    vpntk_jax.budget(ledger=(ledger := tmp_path / "ledger.json"), total_epsilon=1)
    assert ledger.stat().st_mode & 0o777 == 0o600
    ledger.chmod(0o660)
    assert vpntk_jax.budget(ledger=ledger, total_epsilon=2, raise_total=True)["epsilon"] == 2
    assert ledger.stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ledger=l.json --total_epsilon=3", "--raise_total"),
        ("--ledger=l.json --total_epsilon=1 --raise_total", "can only rise"),
        ("--ledger=l.json --total_epsilon=3 --raise_total --unit=person", "no other term"),
        ("--ledger=l.json --raise_total", "--total_epsilon"),
        ("--ledger=typo/l.json --total_epsilon=3 --raise_total", "no such ledger"),
        ("--ledger=none --total_epsilon=3", "keeps no account"),
        ("--ledger=. --total_epsilon=3", "a folder"),
        ("--data=typo --total_epsilon=3", "no such data"),
        ("--data=insects.npz", "no run on"),
    ],
)
def test_a_mistake_changes_no_ledger(data, tmp_path, capsys, flags, message):
    vpntk_jax.budget(ledger="l.json", total_epsilon=2)
    assert main(["budget", *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*.json")] == ["l.json"]
    assert vpntk_jax.budget(ledger="l.json")["epsilon"] == 2
    assert not (tmp_path / "typo").exists()
