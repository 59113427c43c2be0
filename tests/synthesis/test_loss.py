import dataclasses
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpntk_jax.disk import storage
from vpntk_jax.files.release import read_release
from vpntk_jax.privacy.clipping import as_factors
from vpntk_jax.synthesis.loss import (
    LOSSES,
    Target,
    class_sums,
    embedding_loss,
    no_recent_images,
    remembered,
    targets_of,
)


def batch_of(rows, classes=1):
    return class_sums({"view": as_factors(jnp.asarray(rows))}, classes)


def test_the_loss_is_unbiased_at_any_batch_size():
    points, wanted = jnp.array([[1.0, 0], [0.6, 0.8]]), jnp.array([0.3, 0.5])
    targets = {"view": Target(wanted[None, None], wanted @ wanted)}
    exact = jnp.sum((points.mean(axis=0) - wanted) ** 2) / (wanted @ wanted)
    for batch in (2, 3):
        losses = [
            embedding_loss(batch_of(points[np.array(rows)]), targets, jnp.array([0]))
            for rows in itertools.product(range(2), repeat=batch)
        ]
        assert np.mean(losses) == pytest.approx(float(exact), rel=1e-5)


def test_without_repulsion_only_the_pull_of_the_target_is_left():
    targets = {"view": Target(jnp.array([[[1.0, 0]]]), jnp.array(1.0))}

    @jax.jit
    @jax.value_and_grad
    def loss(rows, repulsion):
        return embedding_loss(batch_of(rows), targets, jnp.array([0]), repulsion=repulsion)

    rows = jnp.array([[0, 1.0], [0.6, 0.8]])
    (full, _), (same, gradient) = loss(rows, 1.0), loss(rows, 0.0)
    chex.assert_trees_all_close(same, full)
    chex.assert_trees_all_close(gradient[0], jnp.array([-1.0, 0]), atol=1e-6)


@pytest.mark.parametrize("counts", [[-40.0, -3.0], [0.0, 75.0]])
def test_empty_classes_and_negative_counts_give_usable_targets(finished_run, counts):
    release = read_release(storage.load(finished_run / "release.safetensors", "release"))
    targets = targets_of(dataclasses.replace(release, counts=np.array(counts)))
    chex.assert_tree_all_finite(targets)
    energies = [float(target.energy) for target in targets.values()]
    assert min(energies) >= 0.499 * np.median(energies)
    assert all(0 < target.energy <= 1 and target.means.std() < 1 for target in targets.values())


def test_the_mixed_loss_adds_the_cosine_distance():
    targets = {"view": Target(jnp.array([[[0.5, 0]]]), jnp.array(0.25))}
    batch = batch_of([[0.6, 0.8], [0.6, 0.8]])
    losses = [embedding_loss(batch, targets, jnp.array([0]), kind=kind) for kind in LOSSES]
    assert losses == pytest.approx([0.65 / 0.25, 0.4, 0.65 / 0.25 + 0.4], rel=1e-5)


def test_recent_images_fade_with_age_and_stay_in_their_class():
    recent = no_recent_images({"view": Target(jnp.zeros((3, 1, 2)), jnp.array(1.0))})
    recent = remembered(recent, batch_of([[1.0, 0]] * 4, 2), jnp.array([2, 0]), 0.5)
    recent = remembered(recent, batch_of([[0, 1.0]] * 2), jnp.array([2]), 0.5)
    np.testing.assert_allclose(recent.weights, [0.5, 0, 1.5])
    np.testing.assert_allclose(recent.means["view"][:, 0], [[1, 0], [0, 0], [1 / 3, 2 / 3]], 1e-5)


def test_recent_images_keep_the_value_and_the_mean_gradient_but_cut_its_noise():
    points = np.random.default_rng(0).normal(0.5, 1, (200, 50)).astype(np.float32)
    targets, classes = {"view": Target(jnp.zeros((1, 1, 50)), jnp.array(1.0))}, jnp.array([0])
    recent = remembered(no_recent_images(targets), batch_of(points), classes, 1.0)

    def first_image(other, recent):
        def loss(row):
            return embedding_loss(batch_of(jnp.stack([row, other])), targets, classes, recent)

        return jax.value_and_grad(loss)(points[0])

    each_partner = jax.jit(jax.vmap(first_image, (0, None)))
    (values, noisy), (same, calm) = each_partner(points, None), each_partner(points, recent)
    np.testing.assert_allclose(same, values, atol=1e-6)
    np.testing.assert_allclose(calm.mean(axis=0), noisy.mean(axis=0), atol=1e-6)
    assert calm.std(axis=0).mean() < noisy.std(axis=0).mean() / 100


def test_a_rare_finding_leans_on_the_average_and_a_class_of_its_size_does_not(finished_run):
    release = read_release(storage.load(finished_run / "release.safetensors", "release"))
    counts = release.privacy.smallest_useful_class * np.array([30.0, 2.0])
    sums = {"whole.pixels": np.diag(counts).astype(np.float32)[:, None]}
    release = dataclasses.replace(release, counts=counts, sums=sums)
    for multi_label, own in ((False, 1), (True, 2 / 8 + 6 / 8 * 2 / 32)):
        (target,) = targets_of(dataclasses.replace(release, multi_label=multi_label)).values()
        np.testing.assert_allclose(target.means[:, 0], [[1, 0], [1 - own, own]], atol=1e-6)
