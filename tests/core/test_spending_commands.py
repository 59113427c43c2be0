"""What the shortest command may spend, tried through `train` on features."""

import json
import shlex
import shutil

import numpy as np
import pytest

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.boundary.holdout import Holdout
from vpntk_jax.cli.main import main
from vpntk_jax.disk import storage
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.charging import payer_for

TERMS = {"epsilon": 1, "classes": ["ant", "bee", "cat"]}


@pytest.fixture
def save(clusters, tmp_path):
    def save(name, rows, **more):
        np.savez(tmp_path / name, features=clusters[0][rows], labels=clusters[1][rows], **more)
        return tmp_path / name

    return save


def test_a_second_spend_stops_with_a_command_that_allows_it(save, tmp_path):
    data = save("data.npz", slice(600))
    (link := tmp_path / "link.npz").symlink_to(data)
    for _ in range(2):  # The same command again is free.
        vpntk_jax.train(data, out=tmp_path / "first", **TERMS)
    with pytest.raises(InputError, match="overspend") as refusal:
        vpntk_jax.train(link, out=tmp_path / "second", **TERMS)
    assert not (tmp_path / "second").exists()
    command = shlex.split(str(refusal.value).split("raise it: vpntk ")[1])
    assert main(command) == 0
    vpntk_jax.train(data, out=tmp_path / "second", **TERMS)
    balance = vpntk_jax.budget(ledger=command[1].removeprefix("--ledger="))
    assert len(balance["spends"]) == 2
    assert balance["epsilon_spent"] == pytest.approx(1.465, abs=0.001)


def charged(ledger, data):
    payer = payer_for(ledger, data)
    payer.charge(make_budget(epsilon=1), sha256=str(data), job="x", out="x", note=None)
    return payer.ledger


def test_a_folder_and_its_parts_cannot_have_a_budget_each(tmp_path):
    for name in ("scans/train", "other/train"):
        (tmp_path / name).mkdir(parents=True)
    whole = charged(None, tmp_path / "scans")
    assert payer_for(None, tmp_path / "scans/train").ledger == whole
    assert charged(None, tmp_path / "other/train") != whole
    with pytest.raises(InputError, match="a part of"):
        payer_for(None, tmp_path / "other")


def test_forgetting_the_ledger_starts_no_second_budget(tmp_path):
    (data := tmp_path / "scans").mkdir()
    vpntk_jax.budget(ledger=tmp_path / "mine.json", total_epsilon=1)
    named = charged(tmp_path / "mine.json", data)
    assert payer_for(None, data).ledger == named
    named.unlink()
    with pytest.raises(InputError, match="which is gone"):
        payer_for(None, data)


def test_a_run_that_fails_fixes_no_total(save, tmp_path, state):
    with pytest.raises(InputError):
        vpntk_jax.train(save("data.npz", slice(90)), out=tmp_path / "out", **TERMS, pca=99)
    assert not list(state.rglob("*.json"))


def test_arrays_need_a_choice_of_ledger(clusters, tmp_path):
    with pytest.raises(InputError, match='ledger="none"'):
        vpntk_jax.train(clusters, out=tmp_path / "out", **TERMS)
    assert not (tmp_path / "out").exists()


def test_next_quarters_data_does_not_ship_the_old_result(save, tmp_path):
    model = vpntk_jax.train(save("data.npz", slice(600)), out=tmp_path / "out", **TERMS)
    content = model.read_bytes()
    with pytest.raises(InputError, match="made from other data"):
        vpntk_jax.train(save("data.npz", slice(600, 1200)), out=tmp_path / "out", **TERMS)
    assert model.read_bytes() == content


def test_what_was_paid_for_is_adopted(save, tmp_path):
    data = save("data.npz", slice(600))
    path = vpntk_jax.train(data, out=tmp_path / "out", **TERMS)
    content = path.read_bytes()
    for file in path.parent.iterdir():
        file.unlink()
    storage.draft_of(path).write_bytes(content)
    assert vpntk_jax.train(data, out=path.parent, **TERMS).read_bytes() == content


def test_held_out_scores_outlast_a_kill_and_are_taken_once(save, tmp_path, monkeypatch):
    data, out = save("data.npz", slice(600)), tmp_path / "out"
    terms = TERMS | {"epsilon": 8, "holdout": save("held.npz", slice(600, None))}

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Holdout, "score", interrupt)
        with pytest.raises(KeyboardInterrupt):
            vpntk_jax.train(data, out=out, **terms)
    copy = shutil.copytree(out, tmp_path / "copy")
    for folder in (out, copy):
        vpntk_jax.train(data, out=folder, **terms)
    scores = (out / "holdout.json").read_text()
    assert json.loads(scores)["accuracy"] > 0.9
    assert (copy / "holdout.json").read_text() == scores


@pytest.mark.parametrize("shared", ["an example", "a person"])
def test_a_holdout_that_was_trained_on_is_refused(save, tmp_path, shared):
    who, terms = np.arange(1500) // 2, TERMS | {"person_column": "who"}
    rows = slice(600, None) if shared == "a person" else slice(599, None)
    ids = np.r_[0, who[601:]] if shared == "a person" else who[rows] + 1000
    data, held = save("data.npz", slice(600), who=who[:600]), save("held.npz", rows, who=ids)
    with pytest.raises(InputError, match=r"^1 held-out examples"):
        vpntk_jax.train(data, holdout=held, out=tmp_path / "out", **terms)
    assert not list(tmp_path.glob("out/*"))
