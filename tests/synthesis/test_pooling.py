import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import vpntk_jax
from vpntk_jax.structure import cosines
from vpntk_jax.synthesis.loss import Target
from vpntk_jax.synthesis.refiner.pooling import apartness, pooled


def own_shares(strengths, apart, shares=1.0):
    """Row by row, how much of each class's released mean its target holds."""
    target = Target(jnp.eye(len(strengths))[:, None], jnp.array(1.0), np.array(shares))
    return pooled({"view": target}, np.array(strengths), apart)["view"].means[:, 0]


def test_a_small_class_leans_on_a_large_one_that_looks_like_it():
    wanted = [[0.2 + 0.8 * 0.1, 0.8 * 0.9], [4 / 13 * 0.1, 9 / 13 + 4 / 13 * 0.9]]
    np.testing.assert_allclose(own_shares([2.0, 6.0], 1 / 16), wanted, atol=1e-6)


@pytest.mark.parametrize(("strengths", "apart"), [([30.0, 90.0], 1 / 16), ([3.0, 9.0], 7.0)])
def test_large_or_unlike_classes_keep_their_own_means(strengths, apart):
    np.testing.assert_allclose(own_shares(strengths, apart), np.eye(2), atol=0.02)


def test_a_class_that_a_site_lacks_lends_nothing():
    assert not own_shares([2.0, 2.0, 9.0], 1 / 16, [1.0, 1.0, 0.0])[:2, 2].any()


def test_apartness_is_measured_against_the_images_own_spread(small_release):
    structure = small_release().layout.structure
    first, second = cosines.to_coefficients(structure.templates)
    near = structure._replace(distance=jnp.linalg.norm(first - second) / 2)
    assert apartness([near]) == pytest.approx(4, rel=1e-4)
    same = structure._replace(templates=structure.templates[jnp.array([0, 0])])
    assert apartness([same]) == 1 / 16  # Or no amount of data would tell them apart.
    findings = structure._replace(templates=structure.templates[:1])
    assert apartness([findings]) is None
    assert apartness([findings, near]) == apartness([near])


def test_the_refiner_is_fitted_to_pooled_means(small_release):
    release = small_release()
    counts = np.full(2, release.privacy.smallest_useful_class)
    fit = vpntk_jax.auto_fit(dataclasses.replace(release, counts=counts))
    apart = apartness([release.layout.structure])
    (released,), (fitted,) = fit.task.releases.targets.values(), fit.kernel.targets.values()
    gaps = (np.diff(target.means, axis=0) for target in (fitted, released))
    np.testing.assert_allclose(next(gaps), apart / (apart + 1) * next(gaps), atol=1e-5)
