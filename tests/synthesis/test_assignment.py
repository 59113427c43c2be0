import numpy as np
import pytest

from vpntk_jax.synthesis.assignment import assign, quotas


@pytest.mark.parametrize("seed", range(20))
def test_quotas_are_met_exactly_whatever_the_scores(seed):
    random = np.random.default_rng(seed)
    classes, total = random.integers(2, 9), random.integers(1, 60)
    wanted = quotas(total, random.random(classes) ** 4)
    scores = random.normal(size=(total + random.integers(9), classes)) * 10.0 ** random.integers(
        -3, 3
    )
    labels = assign(scores + 50 * random.normal(size=classes), wanted)
    assert wanted.sum() == total
    assert wanted.min() >= (total >= classes)
    assert np.bincount(labels[labels >= 0], minlength=classes).tolist() == wanted.tolist()


def test_a_biased_scorer_still_sorts_the_images_and_the_doubtful_are_dropped():
    margins = np.array([5, -5, 0.1, 4, -4, -0.1])
    scores = np.stack([margins + 20, np.zeros(6)], axis=1)
    assert assign(scores, np.array([2, 2])).tolist() == [0, 1, -1, 0, 1, -1]
