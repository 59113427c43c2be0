import dataclasses
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpntk_jax import storage
from vpntk_jax.embedding.release import read_release
from vpntk_jax.privacy.clipping import as_factors
from vpntk_jax.synthesis.loss import LOSSES, Target, embedding_loss, targets_of


def test_the_loss_is_unbiased_at_any_batch_size():
    points, wanted = jnp.array([[1.0, 0], [0.6, 0.8]]), jnp.array([0.3, 0.5])
    targets = {"view": Target(wanted[None, None], wanted @ wanted)}
    exact = jnp.sum((points.mean(axis=0) - wanted) ** 2) / (wanted @ wanted)
    for batch in (2, 3):
        losses = [
            embedding_loss({"view": as_factors(points[np.array(rows)])}, targets, jnp.array([0]))
            for rows in itertools.product(range(2), repeat=batch)
        ]
        assert np.mean(losses) == pytest.approx(float(exact), rel=1e-5)


def test_without_repulsion_only_the_pull_of_the_target_is_left():
    targets = {"view": Target(jnp.array([[[1.0, 0]]]), jnp.array(1.0))}

    @jax.jit
    @jax.value_and_grad
    def loss(rows, repulsion):
        return embedding_loss({"view": as_factors(rows)}, targets, jnp.array([0]), repulsion)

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
    gradients = {"view": as_factors(jnp.array([[0.6, 0.8], [0.6, 0.8]]))}
    losses = [embedding_loss(gradients, targets, jnp.array([0]), kind=kind) for kind in LOSSES]
    assert losses == pytest.approx([0.65 / 0.25, 0.4, 0.65 / 0.25 + 0.4], rel=1e-5)
