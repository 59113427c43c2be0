"""The tones' mechanisms: their privacy claim, and what they recover."""

import chex
import numpy as np
import pytest

from vpntk_jax.boundary.plan import TONES, share_of_tones
from vpntk_jax.boundary.tones import release_tones
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.structure.tones import tones_of

RANDOM, COUNT = np.random.default_rng(0), 600
LABELS = np.arange(COUNT, dtype=np.int32) % 2
# The second class is pinker, and its stain and its grain vary far more.
VARIED = (1 + 3 * LABELS)[:, None, None, None]
STAINS = 120 + LABELS[:, None, None, None] * [40, -20, 0]
STAINS = STAINS + VARIED * RANDOM.normal(0, 3, (COUNT, 1, 1, 3))
GRAINS = 8 * np.exp(VARIED * RANDOM.normal(0, 0.1, (COUNT, 1, 1, 1)))
PIXELS = (STAINS + GRAINS * RANDOM.normal(size=(COUNT, 32, 32, 3))).clip(0, 255).astype(np.uint8)


def released(pixels=PIXELS, labels=LABELS, persons=None, epsilon=30, counts=(300, 300)):
    rows = rows_of(labels, persons, pixels=pixels)
    account = Account(make_budget(epsilon=epsilon, unit=rows.unit), SeededNoise(0))
    found = release_tones(account, 0.5, rows.batches(64), np.array(counts, float))
    assert account.share_left == pytest.approx(0.5)
    return found


@pytest.mark.sensitivity
@pytest.mark.parametrize("unit", ["image", "person"])
def test_removing_a_wild_unit_stays_within_every_sensitivity(unit, replayed):
    outputs, moved = replayed
    units, pixels = np.arange(COUNT) % (200 if unit == "person" else COUNT), PIXELS.copy()
    pixels[units == 0] = [255, 0, 255]
    for kept in (units >= 0, units > 0):
        persons = list(map(str, units[kept])) if unit == "person" else None
        released(pixels[kept], LABELS[kept], persons, counts=[(units.max() + 1) / 2] * 2)
    assert moved.keys() == outputs.keys() == {f"tones/{stage}/sums" for stage in TONES}
    assert 0.99 < min(moved.values()) <= max(moved.values()) <= 1


def test_each_class_gets_its_own_mean_and_spread():
    found, real = released(), tones_of(PIXELS / 127.5 - 1)
    for label in (0, 1):
        own, spreads = real[label::2], np.sqrt(np.diag(found.covariances[label]))
        assert np.abs((found.means[label] - own.mean(axis=0)) / own.std(axis=0)).max() < 0.2
        np.testing.assert_allclose(spreads, own.std(axis=0), rtol=0.25)
    assert (found.trusts > 0.95).all()


def test_classes_that_vary_too_widely_are_not_graded():
    stains = RANDOM.uniform(0, 255, (COUNT, 1, 1, 3))
    assert not released((0.3 * PIXELS + 0.7 * stains).astype(np.uint8)).trusts.any()


@pytest.mark.parametrize("counts", [(-50, -3), (0, 4)])
def test_mere_noise_is_finite_and_not_trusted(counts):
    found = released(PIXELS[:4], LABELS[:4], epsilon=0.1, counts=counts)
    chex.assert_tree_all_finite(found)
    assert (found.trusts < 0.01).all() and (np.linalg.eigvalsh(found.covariances) > 0).all()


@pytest.mark.parametrize(("size", "share"), [(-5, 0), (500, 0), (1000, 0.08), (20_000, 0.01)])
def test_small_classes_pay_for_none_and_large_ones_little(size, share):
    assert share_of_tones(np.full(3, size), whole_noise=3.73) == share
