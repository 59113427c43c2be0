import dataclasses
import itertools

import chex
import jax.numpy as jnp
import numpy as np
import pytest

from vpntk_jax import storage
from vpntk_jax.embedding.release import read_release
from vpntk_jax.privacy.clipping import as_factors
from vpntk_jax.synthesis.loss import Target, embedding_loss, targets_of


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


@pytest.mark.parametrize("counts", [[-40.0, -3.0], [0.0, 75.0]])
def test_empty_classes_and_negative_counts_give_usable_targets(finished_run, counts):
    release = read_release(storage.load(finished_run / "release.safetensors", "release"))
    targets = targets_of(dataclasses.replace(release, counts=np.array(counts)))
    chex.assert_tree_all_finite(targets)
    assert all(0 < target.energy <= 1 and target.means.std() < 1 for target in targets.values())
