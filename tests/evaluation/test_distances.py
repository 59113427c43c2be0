import numpy as np
import pytest
import scipy.linalg

from vpntk_jax.evaluation.distances import frechet_distance, precision_and_recall

RANDOM = np.random.default_rng(0)


def test_the_frechet_distance_equals_its_textbook_form():
    one = RANDOM.normal(size=(80, 5))
    other = 1 + RANDOM.normal(size=(60, 5)) @ RANDOM.random((5, 5))
    first, second = np.cov(one.T), np.cov(other.T)
    spreads = np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second).real)
    expected = np.sum((one.mean(0) - other.mean(0)) ** 2) + spreads
    assert frechet_distance(one, other) == pytest.approx(expected)
    assert frechet_distance(one[:3], one[:3]) == pytest.approx(0, abs=1e-9)


def test_a_dropped_mode_costs_recall_and_not_precision():
    real = RANDOM.normal(size=(400, 2)) + 100 * (np.arange(400) % 2)[:, None]
    precision, recall = precision_and_recall(RANDOM.normal(size=(400, 2)), real)
    assert precision > 0.9
    assert recall == pytest.approx(0.48, abs=0.03)
