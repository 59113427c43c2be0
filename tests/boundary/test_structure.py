"""The structure's mechanisms: their privacy claim, and what they recover."""

import chex
import jax
import numpy as np
import pytest

from vpntk_jax.boundary.structure import release_layout
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.structure import poses, shares
from vpntk_jax.structure.model import draw_layouts

LABELS = np.arange(600, dtype=np.int32) % 2


def released(images, labels=LABELS, persons=None, epsilon=30, counts=(300, 300), always=False):
    pixels = images if images.ndim == 4 else images[..., None]
    rows = rows_of(labels, persons, pixels=pixels)
    account = Account(make_budget(epsilon=epsilon, delta=1e-5, unit=rows.unit))
    counts, channels = np.array(counts, float), pixels.shape[-1]
    layout, _ = release_layout(account, lambda _: rows.batches(64), counts, 32, channels, always)
    return layout, account


def drawn(structure, labels):
    return np.asarray(jax.jit(draw_layouts)(structure, jax.random.key(0), labels)[0])


@pytest.mark.sensitivity
@pytest.mark.parametrize("unit", ["image", "person"])
@pytest.mark.parametrize("has_planes", [False, True])
def test_removing_the_first_unit_stays_within_every_sensitivity(
    scans, shapes, has_planes, unit, replayed
):
    outputs, moved = replayed
    units = np.arange(600) % 299 if unit == "person" else np.arange(600)
    images = (shapes if has_planes else scans[0])[..., None].repeat(3, axis=-1)
    images[units == 0] = 255 * np.random.default_rng(0).integers(2, size=(32, 32, 3))  # A wild one.
    for kept in (units >= 0, units > 0):
        persons = list(map(str, units[kept])) if unit == "person" else None
        released(images[kept], LABELS[kept], persons, counts=[(units.max() + 1) / 2] * 2)
    stages = {name.split("/")[1].rstrip("01234") for name in moved}
    assert stages - {"clusters", "covariances"} == {"survey", "planes", "round", "basis"}
    assert ("structure/round2/by_plane" in moved) == has_planes != ("covariances" in stages)
    assert moved.keys() == outputs.keys() and max(moved.values()) <= 1
    assert moved["structure/basis/moment"] > (0.998 if unit == "image" else 0.5)


def test_layouts_have_their_class_s_anatomy_and_vary_as_the_data_does(scans):
    layout, account = released(scans[0][..., None].repeat(3, axis=-1))
    assert layout.explained > 0.4
    assert 1 - account.share_left <= shares.MOST + 0.05
    assert layout.structure.templates.shape == (2, 32, 32, 1)  # Grey, though read as colour.
    made, real = drawn(layout.structure, LABELS)[..., 0], scans[0] / 127.5 - 1
    for label in (0, 1):
        assert np.abs(made[label::2].mean(0) - real[label::2].mean(0)).mean() < 0.05
    assert made.std(axis=0).mean() == pytest.approx(real.std(axis=0).mean(), rel=0.4)


def test_each_layout_is_one_plane_as_often_as_its_class_has_that(shapes):
    made = drawn(released(shapes[..., None].repeat(3, axis=-1))[0].structure, LABELS)
    standard = np.asarray(jax.jit(poses.standardised)(made)[1]).reshape(600, -1)
    real = np.asarray(jax.jit(poses.standardised)(shapes[..., None] / np.float32(127.5) - 1)[1])
    frame, ring = (np.corrcoef(real[i::4].mean(0).ravel(), standard)[0, 1:] for i in (0, 1))
    assert np.mean(np.maximum(frame, ring) > 0.9) > 0.9
    assert np.mean((frame > ring)[::2]) == pytest.approx(0.5, abs=0.1)
    assert not (frame > ring)[1::2].any()


def test_colour_is_kept(scans):
    tinted = (scans[0][..., None] * np.array([1, 0.6, 0.3])).astype(np.uint8)
    made = drawn(released(tinted)[0].structure, LABELS)
    np.testing.assert_allclose(made.mean((0, 1, 2)), tinted.mean((0, 1, 2)) / 127.5 - 1, atol=0.05)


def test_without_a_shared_layout_only_the_survey_is_paid_for():
    images = np.random.default_rng(0).integers(256, size=(600, 32, 32), dtype=np.uint8)
    layout, account = released(images)
    assert layout.structure is None and account.share_left > 0.99


@pytest.mark.parametrize("counts", [(-50, -3), (0, 4)])
def test_a_structure_that_is_all_noise_still_draws_images(scans, counts):
    layout, _ = released(scans[0][:4], LABELS[:4], epsilon=0.1, counts=counts, always=True)
    chex.assert_tree_all_finite((layout.structure, drawn(layout.structure, LABELS[:4])))


@pytest.mark.parametrize(("size", "total"), [(50, 0.45), (400, 0.3), (2000, 0.2), (9000, 0.12)])
def test_larger_classes_give_the_structure_a_smaller_share(size, total):
    assert shares.of_structure(np.full(3, size)).total == pytest.approx(total)
