"""The gamut: its privacy claim, what it keeps, and what it takes back."""

import numpy as np
import pytest

from vpntk_jax.boundary.gamut import release_gamut
from vpntk_jax.boundary.plan import GAMUT
from vpntk_jax.boundary.tones import measured
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.structure.gamut import confined, reaches_of

RANDOM, COUNT = np.random.default_rng(0), 400
LABELS = (np.arange(COUNT) % 4 == 1).astype(np.int32)
# Pink tiles on white glass. The smaller class has a few pixels of a blue mark.
STAINS = RANDOM.normal([200, 130, 180], 8, (COUNT, 1, 1, 3))
PIXELS = 250 + RANDOM.uniform(0, 1.2, (COUNT, 16, 16, 1)) * (STAINS - 250)
PIXELS[LABELS == 1, 7:9, 7:9] = [60, 50, 170]
PIXELS = PIXELS.astype(np.uint8)


def released(pixels=PIXELS, labels=LABELS, persons=None, epsilon=10, counts=(300, 100), seed=0):
    rows = rows_of(labels, persons, pixels=pixels)
    account = Account(make_budget(epsilon=epsilon, unit=rows.unit), SeededNoise(seed))
    found = release_gamut(account, 0.5, measured(rows.batches(64)), np.array(counts, float))
    assert account.share_left == pytest.approx(0.5)
    return found


@pytest.mark.sensitivity
@pytest.mark.parametrize("unit", ["image", "person"])
def test_removing_a_wild_unit_stays_within_every_sensitivity(unit, replayed):
    outputs, moved = replayed
    units, pixels = np.arange(COUNT) % (100 if unit == "person" else COUNT), PIXELS.copy()
    pixels[units == 0] = 255 * RANDOM.integers(2, size=pixels.shape[1:])
    for kept in (units >= 0, units > 0):
        persons = list(map(str, units[kept])) if unit == "person" else None
        counts = np.array([0.75, 0.25]) * (units.max() + 1)
        released(pixels[kept], LABELS[kept], persons, counts=counts)
    assert moved.keys() == outputs.keys() == {f"gamut/{stage}/sums" for stage in GAMUT}
    assert 0.99 < min(moved.values()) <= max(moved.values()) <= 1


def test_green_specks_go_and_the_stain_and_a_small_class_s_marks_stay():
    gamut, specked = released(), PIXELS.copy()
    specked[:, 0, 0] = [20, 200, 90]
    found = confined(specked, gamut).astype(int)
    assert (found[:, 0, 0, 1] < found[:, 0, 0, [0, 2]].mean(axis=1) + 15).all()
    assert (reaches_of(found) < gamut + 0.02).all()
    np.testing.assert_array_equal(found[LABELS == 1, 7:9, 7:9], PIXELS[LABELS == 1, 7:9, 7:9])
    assert np.mean(found[:, 1:] != PIXELS[:, 1:]) < 0.01


@pytest.mark.parametrize("epsilon", [0.02, 0.3, 0.5, 1])
def test_noise_takes_no_real_colour_away(epsilon):
    for seed in range(8):
        found = confined(PIXELS[:40], released(epsilon=epsilon, seed=seed))
        assert np.abs(found.astype(int) - PIXELS[:40]).mean() < 1


@pytest.mark.parametrize("counts", [(-50, -3), (300, 2)])
def test_a_class_that_is_lost_in_the_noise_may_have_any_colour(counts):
    assert released(counts=counts) is None
