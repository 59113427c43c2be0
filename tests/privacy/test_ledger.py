import concurrent.futures
import datetime
import functools
import json
import subprocess
import sys

import pytest

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.auditing.second_opinion import recomputed_epsilon
from vpntk_jax.cli.main import main
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.budget import make_budget


@pytest.fixture
def ledger(tmp_path):
    vpntk_jax.budget(ledger=tmp_path / "ledger.json", total_epsilon=2)
    return tmp_path / "ledger.json"


def test_spends_compose_exactly_and_the_rest_can_be_spent(ledger, clusters, tmp_path):
    train = functools.partial(
        vpntk_jax.train, clusters, classes=["ant", "bee", "cat"], ledger=ledger
    )
    for out in ("a", "b", "a"):  # The third reuses the first.
        train(epsilon=1, out=tmp_path / out)
    balance = vpntk_jax.budget(ledger=ledger)
    two = [{"sensitivity": 1, "noise_stddev": 3.730632, "count": 2}]
    assert balance["epsilon_spent"] == pytest.approx(recomputed_epsilon(two, 1e-5), rel=1e-5)
    with pytest.raises(InputError, match="overspend"):
        train(epsilon=balance["epsilon_left"] + 0.001, out=tmp_path / "c")
    assert not (tmp_path / "c").exists()
    train(epsilon=balance["epsilon_left"], out=tmp_path / "c")
    assert vpntk_jax.budget(ledger=ledger)["epsilon_left"] < 0.02


@pytest.mark.parametrize(
    "change", [{"delta": 1e-6}, {"neighbours": "replace_one"}, {"unit": "person"}]
)
def test_its_terms_are_fixed(ledger, change):
    before = ledger.read_bytes()
    with pytest.raises(InputError, match=f"kept for {next(iter(change))}"):
        ledgers.charge(ledger, make_budget(epsilon=1, **change), job="x", out="x", sha256="0")
    with pytest.raises(InputError, match="cannot be changed"):
        vpntk_jax.budget(ledger=ledger, total_epsilon=2, **change)
    assert ledger.read_bytes() == before


def test_a_total_only_rises_and_the_file_keeps_its_mode_and_entries(ledger):
    ledger.chmod(0o660)
    ledgers.charge(ledger, make_budget(epsilon=1), job="x", out="x", sha256="0")
    with pytest.raises(InputError, match="can only rise"):
        ledgers.raise_total(ledger, 1.5)
    ledgers.raise_total(ledger, 3)
    assert (ledgers.read(ledger).total.epsilon, len(ledgers.read(ledger).entries)) == (3, 1)
    assert ledger.stat().st_mode & 0o777 == 0o660


def test_version_1_opens_and_gains_dated_entries_with_notes(ledger, capsys):
    old = {"job": "release", "out": "old", "sha256": "0", "rho": 0.01}
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"version": 1, "spends": [old]}))
    ledgers.charge(ledger, make_budget(rho=0.02), job="x", out="new", sha256="1", note="Study 7")
    first, second = vpntk_jax.budget(ledger=ledger)["spends"]
    assert first.items() >= (old | {"date": None, "note": None}).items()
    age = datetime.date.today() - datetime.date.fromisoformat(second["date"])
    assert abs(age.days) <= 1
    assert main(["budget", f"--ledger={ledger}"]) == 0
    assert f"{second['date']}: x in new: rho = 0.02 (Study 7)" in capsys.readouterr().out


def test_runs_at_once_cannot_overspend_even_through_a_link(ledger):
    (link := ledger.with_name("link.json")).symlink_to(ledger)

    def charged(number):
        try:
            ledgers.charge(
                (ledger, link)[number % 2],
                make_budget(epsilon=1),
                job="x",
                out="x",
                sha256=str(number),
            )
        except InputError:
            return False
        return True

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(charged, range(16))) == len(ledgers.read(ledger).entries) == 3


def test_a_kill_in_mid_write_leaves_the_ledger_whole_and_unlocked(ledger):
    code = (
        "import os, sys; from vpntk_jax.privacy import budget, ledger;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "ledger.charge(sys.argv[1], budget.make_budget(epsilon=1), job='x', out='x', sha256='0')"
    )
    assert subprocess.run([sys.executable, "-c", code, ledger]).returncode == -9
    ledgers.charge(ledger, make_budget(epsilon=1), job="y", out="y", sha256="1")
    assert [entry.job for entry in ledgers.read(ledger).entries] == ["y"]


@pytest.mark.parametrize(
    "damage", [("{", ""), ('"rho": 0.1', '"rho": 9.1'), ('"version": 2', '"version": 9')]
)
def test_a_damaged_ledger_is_not_started_afresh(ledger, damage):
    ledger.write_text(ledger.read_text().replace(*damage))
    with pytest.raises(InputError, match="damaged"):
        vpntk_jax.budget(ledger=ledger, total_epsilon=2)


@pytest.mark.parametrize(("epsilon", "sigma"), [(0.1, 30.749566), (1, 3.730632), (10, 0.499889)])
def test_conversions_and_the_second_accountant_match_the_table(epsilon, sigma):
    for given in ({"epsilon": epsilon}, {"sigma": sigma}, {"rho": 0.5 / sigma**2}):
        found = vpntk_jax.budget(**given)
        assert (found["epsilon"], found["sigma"]) == pytest.approx((epsilon, sigma), rel=1e-5)
    steps = [{"sensitivity": 3, "noise_stddev": 30 * sigma, "count": 50}] * 2
    assert recomputed_epsilon(steps, 1e-5) == pytest.approx(epsilon, rel=1e-5)
