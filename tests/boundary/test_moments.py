import chex
import numpy as np
import pytest

from vpntk_jax.boundary import moments
from vpntk_jax.embedding import statistics as stats
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of

RANDOM = np.random.default_rng(0)
PRIOR = stats.public_statistics([{"whole.stage1": RANDOM.normal(size=(5000, 1, 50))}])
PRIVATE = 0.5 + 0.6 * RANDOM.normal(size=(20_000, 1, 50)).astype(np.float32)


def estimate(tokens, epsilon, noised_size, seed=0):
    account = Account(make_budget(epsilon=epsilon), SeededNoise(seed))
    rows = rows_of(np.zeros(len(tokens), int), **{"whole.stage1": tokens})
    return moments.noised_statistics(account, 0.1, [rows], PRIOR, noised_size)["whole.stage1"]


def test_much_data_is_centred_and_scaled_to_unit_mean_square():
    tokens = estimate(PRIVATE, 1, len(PRIVATE)).standardise(PRIVATE)[:, 0]
    assert np.linalg.norm(tokens.mean(axis=0)) < 0.1
    assert np.mean(np.sum(tokens**2, axis=1)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("stretch", [5 + np.zeros(50), 1 + 20 * (np.arange(50) < 3)])
def test_data_far_past_the_clips_is_not_left_too_large(stretch):
    wide = (PRIVATE * stretch).astype(np.float32)
    tokens = estimate(wide, 1, len(wide)).standardise(wide)[:, 0]
    assert np.linalg.norm(tokens.mean(axis=0)) < 0.2
    # Where a few coordinates hold all the variance, its floor errs towards a wider kernel.
    assert 0.4 < np.mean(np.sum(tokens**2, axis=1)) < 1.3


@pytest.mark.parametrize(("count", "least", "most"), [(20_000, 0.2, 1), (20, 0, 0.05)])
def test_a_stains_faint_hues_are_whitened_as_far_as_the_noise_allows(count, least, most):
    view, stain = "texture.pixels", np.array([[6, 7, 3], [0.5, -0.6, 0.4], [0.4, 0, -0.8]])
    tokens = (np.random.default_rng(1).normal(size=(20_000, 16, 3)) @ stain / 6).astype("f")
    prior = stats.public_statistics([{view: RANDOM.normal(size=(100, 16, 3))}])
    rows = rows_of(np.zeros(count, int), **{view: tokens[:count]})
    account = Account(make_budget(epsilon=1), SeededNoise(0))
    found = moments.noised_statistics(account, 0.1, [rows], prior, count, (view,))[view]
    variances = np.linalg.eigvalsh(np.cov(found.standardise(tokens).reshape(-1, 3).T))
    assert least < variances[0] / variances[-1] < most
    assert 0.3 < variances.sum() < 3


@pytest.mark.parametrize("noised_size", [-300, 0, 5])
def test_hardly_any_data_falls_back_to_the_prior(noised_size):
    statistics = estimate(PRIVATE[:5], 0.1, noised_size)
    chex.assert_trees_all_close(statistics, PRIOR["whole.stage1"], atol=0.1, rtol=0.3)
