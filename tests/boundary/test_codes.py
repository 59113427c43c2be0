"""The codes' mechanisms: their privacy claim, and what they recover."""

import types

import jax
import numpy as np
import pytest

from vpntk_jax.boundary.codes import release_codes
from vpntk_jax.boundary.survey import Counts, in_groups
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.structure import codes

RANDOM, COUNT, WIDTH = np.random.default_rng(0), 600, 64
LABELS = np.arange(COUNT, dtype=np.int32) % 2
# The first feature tells the classes apart, the second varies most, and there are two stains.
FEATURES = RANDOM.normal(size=(COUNT, WIDTH)) * np.where(np.arange(WIDTH) == 1, 4, 1)
FEATURES[:, 0] += 6 * LABELS - 3
PALETTES = RANDOM.normal(0, 0.03, (COUNT, 9)) + RANDOM.choice([-0.3, 0.3], (COUNT, 1))
PREPARE = Preprocessing(np.eye(WIDTH)[2] / 2)
PLANES = types.SimpleNamespace(planes=np.array([0, 3, 0, 3]), choices=np.eye(2).repeat(2, 1) / 2)


def released(
    features=FEATURES, palettes=PALETTES, labels=LABELS, persons=None, groups=2, by_plane=False
):
    """With `by_plane`, each stain is a plane, for which both classes have a template."""
    columns = {"features": features.astype(np.float16), "palette": palettes.astype(np.float32)}
    if by_plane:
        columns["template"] = 2 * labels + (palettes[:, 0] > 0)
    rows = in_groups(rows_of(labels, persons, **columns))
    account = Account(make_budget(epsilon=60, delta=1e-5, unit=rows.unit))
    counts = Counts(np.full(groups, COUNT / groups), COUNT)
    return *release_codes(account, 0.5, rows, PREPARE, np.eye(WIDTH)[:2], counts, PLANES), account


@pytest.mark.sensitivity
@pytest.mark.parametrize("case", ["image", "person", "findings", "planes"])
def test_removing_a_wild_unit_stays_within_every_sensitivity(case, replayed):
    outputs, moved = replayed
    units = np.arange(COUNT) % (200 if case == "person" else COUNT)
    labels = np.column_stack([LABELS, units % 3 == 0, units == 0]) if case == "findings" else LABELS
    palettes = np.where(units[:, None] == 0, 1e4, PALETTES)
    for kept in (units >= 0, units > 0):
        persons = list(map(str, units[kept])) if case == "person" else None
        given = FEATURES[kept], palettes[kept], labels[kept], persons
        released(*given, 2 + 2 * (labels.ndim - 1), case == "planes")
    stages = {name.split("/")[1].rstrip("012") for name in moved}
    clusters = {"planes" if case == "planes" else "clusters", "covariances"}
    clusters = set() if case == "findings" else clusters
    assert stages == {"descriptors", "varying", "centre", "scale", "means", "basis"} | clusters
    assert moved.keys() == outputs.keys() and max(moved.values()) <= 1
    assert moved["codes/means/sums"] > 0.998 and moved["codes/basis/moment"] > 0.998
    assert moved[codes.SUMS] > (0.5 if case == "person" else 0.998)


def test_drawn_codes_are_like_the_real_ones():
    sums, found, account = released()
    assert account.share_left == pytest.approx(0.5)
    inputs = np.asarray(codes.standardised(PREPARE, FEATURES))
    np.testing.assert_allclose(sums[1] / 300, inputs[1::2].mean(axis=0), atol=0.02)
    assert (np.linalg.norm(found.directions[:2], axis=1) > 0.95).all()
    real = codes.values_of(PREPARE, found.directions, FEATURES, PALETTES)
    real = np.asarray((real - found.centre) / found.scale)
    drawn = np.asarray(codes.draw_codes(found, jax.random.key(0), LABELS))
    for label in (0, 1):
        np.testing.assert_allclose(drawn[label::2].mean(0), real[label::2].mean(0), atol=0.3)
    np.testing.assert_allclose(drawn.std(axis=0), real.std(axis=0), rtol=0.35)
    # A single Gaussian would put 38 % between the two stains, where no image lies.
    assert np.mean(np.abs(drawn[:, -1]) < real[:, -1].std() / 2) < 0.2


def test_a_code_goes_with_the_plane_of_its_layout():
    _, found, account = released(by_plane=True)
    assert account.share_left == pytest.approx(0.5)
    for plane, stain in ((0, -0.3), (3, 0.3)):
        drawn = codes.draw_codes(found, jax.random.key(0), LABELS, np.full(COUNT, plane))
        assert np.abs((drawn * found.scale + found.centre)[:, -1] - stain).mean() < 0.1


def test_one_class_and_mere_noise_still_give_codes():
    nothing = np.zeros((3, WIDTH)), np.zeros((3, 9)), np.zeros(3, np.int32)
    _, found, _ = released(*nothing, groups=1)
    assert np.isfinite(codes.draw_codes(found, jax.random.key(0), nothing[2])).all()
