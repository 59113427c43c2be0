import dataclasses
import functools

import numpy as np
import pytest

import vpntk_jax
from vpntk_jax.auditing import bounds, canaries
from vpntk_jax.auditing.trials import attack
from vpntk_jax.boundary.classifier import preprocessing
from vpntk_jax.privacy import sums
from vpntk_jax.privacy.accountant import Account, GaussianMechanism
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import NoiseSource
from vpntk_jax.privacy.rows import rows_of

TIGHT = [name for name in canaries.ATTACKS if name != "whole classifier"]


@pytest.fixture
def noise(monkeypatch):
    """A seeded and much faster stand-in for the sampler, which has tests of its own."""
    random = np.random.default_rng(0)

    def draw(_, scale, count):
        return (scale * random.standard_normal(count)).astype(np.int64)

    monkeypatch.setattr(NoiseSource, "discrete_gaussian", draw)
    return draw


def found(**options):
    result = vpntk_jax.audit(**options)
    assert result["passed"] == (result["epsilon_lower_bound"] <= result["epsilon"])
    assert len(result["attacks"]) == 2 * len(canaries.ATTACKS)
    return [each["epsilon_lower_bound"] for each in result["attacks"] if each["mechanism"] in TIGHT]


def test_every_attack_comes_close_to_the_default_claim(noise):
    each = found()
    assert 0.9 < min(each) <= max(each) < 1


@pytest.mark.parametrize("neighbours", ["add_remove", "replace_one"])
def test_the_real_noise_holds(neighbours):
    each = found(epsilon=10, neighbours=neighbours, trials=2000)
    assert 3 < min(each) <= max(each) < 10


def test_noise_that_is_15_percent_short_is_caught_in_every_mechanism(noise, monkeypatch):
    def short(source, scale, count):
        return noise(source, 0.85 * scale, count)

    monkeypatch.setattr(NoiseSource, "discrete_gaussian", short)
    assert min(found(trials=100_000)) > 1


def test_a_stage_with_more_budget_than_it_was_charged_is_caught(noise, monkeypatch):
    def generous(account, name, purpose, share):
        return Account(dataclasses.replace(account.budget, rho=share * rho / 0.85**2))

    rho = make_budget(epsilon=1).rho
    monkeypatch.setattr(Account, "part", generous)
    attacks = vpntk_jax.audit(trials=100_000)["attacks"]
    caught = {each["mechanism"] for each in attacks if each["epsilon_lower_bound"] > 1}
    assert caught == {"cluster sums", "class covariances"}


def test_no_clipping_is_caught(noise, monkeypatch):
    monkeypatch.setattr(sums, "bounded", lambda factors, *_, **__: factors)
    attacks = vpntk_jax.audit(trials=200)["attacks"]
    # Without any scaling, these stay within their bounds.
    missed = {each["mechanism"] for each in attacks if each["distribution_free_bound"] <= 1}
    bounded_anyway = {"filled sums", "held-out scores", "held-out size", "scales", "threshold"}
    assert missed - {"whole classifier"} == bounded_anyway


def test_noise_that_is_reused_within_a_mechanism_is_caught(noise, monkeypatch):
    def reused(source, scale, count):
        return vars(source).setdefault(count, noise(source, scale, count))

    monkeypatch.setattr(NoiseSource, "discrete_gaussian", reused)
    each = dict(zip(np.repeat(TIGHT, 2), found(trials=200), strict=True))
    assert min(each["clipped sums"], each["clipped gradients"], each["outer products"]) > 1


def test_a_person_who_counts_many_times_is_caught(noise, monkeypatch):
    def as_if_apart(labels, persons, **columns):
        return rows_of(labels, persons and list(range(len(labels))), **columns)

    monkeypatch.setattr(canaries, "rows_of", as_if_apart)
    assert [bound > 1 for bound in found(trials=2000)] == [False, True] * len(TIGHT)


def test_a_setting_that_follows_the_exact_size_is_caught_in_the_whole_classifier(monkeypatch):
    def exact(account, data, classes):
        noised = honest(account, data, classes)
        return noised._replace(value=np.bincount(data.labels, data.weights, classes))

    honest, job = preprocessing.noised_counts, canaries.ATTACKS["whole classifier"].job
    jobs = [
        functools.partial(job, w)
        for w in canaries.neighbouring_worlds("image", "add_remove", False)
    ]
    assert bounds.epsilon_lower_bound(*attack(make_budget(epsilon=1), *jobs, 1000), 1e-5, 0.05) < 1
    monkeypatch.setattr(preprocessing, "noised_counts", exact)
    assert bounds.epsilon_lower_bound(*attack(make_budget(epsilon=1), *jobs, 1000), 1e-5, 0.05) > 3


def test_a_sum_that_goes_past_the_noise_is_caught():
    without, planted = attack(make_budget(epsilon=1), lambda _: 3, lambda _: 4, 1000)
    assert bounds.epsilon_lower_bound(without, planted, 1e-5, 0.05) > 3


def test_a_mechanism_that_adds_no_noise_is_caught(monkeypatch):
    monkeypatch.setattr(GaussianMechanism, "_noised", lambda _, total: total)
    assert min(found(trials=200)) > 1


def test_the_bounds_err_no_more_often_than_they_say():
    draws = np.random.default_rng(0).normal(size=(300, 2, 200))
    assert np.mean([bounds.epsilon_lower_bound(*pair, 0, 0.1) > 0 for pair in draws]) <= 0.1
    shifts = [bounds.shift_lower_bound(one - 0.5, other + 0.5, 0.1) for one, other in draws]
    assert np.mean(np.greater(shifts, 1)) <= 0.1
    assert np.median(shifts) > 0.6
