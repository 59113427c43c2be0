import numpy as np
import pytest

from vpntk_jax.synthesis.assignment import agreeing, assign, labelled, quotas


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


@pytest.mark.parametrize("seed", range(20))
def test_probabilities_agree_with_any_labels_and_their_proportions(seed):
    random = np.random.default_rng(seed)
    classes = random.integers(1, 9)
    labels = random.choice(classes, random.integers(1, 200), p=random.dirichlet(np.ones(classes)))
    scores = random.normal(size=(len(labels), classes)) + seed % 3 * np.eye(classes)[labels]
    chances = agreeing(
        scores * 10.0 ** random.integers(-2, 2) + 9 * random.normal(size=classes), labels
    )
    assert (chances.argmax(axis=1) == labels).all()
    assert chances.sum(axis=1) == pytest.approx(1)
    assert chances.sum(axis=0) == pytest.approx(np.bincount(labels, minlength=classes), rel=0.02)


def test_a_labellers_bias_is_removed_and_its_doubts_are_kept():
    margins = np.array([2, 0.5, -0.5, -2])
    chances = agreeing(np.stack([margins - 5, np.zeros(4)], axis=1), np.array([0, 0, 1, 1]))
    assert chances[:, 0] == pytest.approx(1 / (1 + np.exp(-margins)), abs=0.01)


def test_a_rare_findings_probabilities_pass_a_half_where_it_is_marked():
    scores = np.log(np.random.default_rng(0).random((100, 4)) * [0.2, 0.001, 1, 1])
    *_, chances, findings = zip(
        *labelled(range(100), np.zeros(100, int), scores, 4, True), strict=True
    )
    assert ((np.array(chances) > 0.5) == findings).all()
    assert np.sum(chances, axis=0) == pytest.approx(np.sum(findings, axis=0), rel=0.02)
