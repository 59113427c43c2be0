import json

import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn.metrics

from vpntk_jax.evaluation import bootstrap
from vpntk_jax.evaluation.metrics import clinical_scores
from vpntk_jax.evaluation.outcomes import Outcomes


def calibrated(count, multi_label=False, persons=None):
    """The truth is drawn from the probabilities, which have many ties."""
    random = np.random.default_rng(0)
    logits = (2 * random.normal(size=(count, 3))).round()
    if multi_label:
        chances = scipy.special.expit(logits)
        return Outcomes("abc", random.random(chances.shape) < chances, chances, True, persons)
    chances = scipy.special.softmax(logits, axis=1)
    return Outcomes("abc", random.multinomial(1, chances) > 0, chances, False, persons)


def test_scores_of_a_case_worked_by_hand():
    sick = np.array([0.1, 0.2, 0.3, 0.8, 0.4, 0.9])
    truth = np.eye(3, dtype=bool)[[0, 0, 0, 0, 1, 1]]
    chances = np.column_stack([1 - sick, sick, 0 * sick])
    scores = clinical_scores(Outcomes(["well", "sick", "absent"], truth, chances, False), 0)
    assert scores["confusion_matrix"] == [[3, 1, 0], [1, 1, 0], [0, 0, 0]]
    assert scores["sensitivity"] == {"well": 0.75, "sick": 0.5, "absent": None}
    assert scores["specificity"] == {"well": 0.5, "sick": 0.75, "absent": 1}
    assert scores["class_accuracy"] == {"well": 0.75, "sick": 0.5}
    assert (scores["auc"], scores["balanced_accuracy"]) == (7 / 8, 0.625)
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores


def test_findings_are_scored_one_by_one():
    outcomes = calibrated(300, multi_label=True)
    scores, pair = clinical_scores(outcomes, 0), (outcomes.truth, outcomes.probabilities > 0.5)
    assert scores["confusion_matrix"] == sklearn.metrics.multilabel_confusion_matrix(*pair).tolist()
    assert scores["accuracy"] == pytest.approx(1 - sklearn.metrics.hamming_loss(*pair))
    expected = sklearn.metrics.roc_auc_score(outcomes.truth, outcomes.probabilities)
    assert scores["auc"] == pytest.approx(expected)


def test_resampled_aucs_are_scikit_learns_with_those_weights():
    outcomes = calibrated(200, persons=np.arange(200) // 3)
    resamples = bootstrap.resamples_of(outcomes, 0)
    found = bootstrap.resampled_aucs(outcomes, resamples)
    for column, weights in enumerate(resamples.weights[resamples.unit_of].T[:3]):
        expected = sklearn.metrics.roc_auc_score(
            outcomes.truth, outcomes.probabilities, average=None, sample_weight=weights
        )
        np.testing.assert_allclose(found[:, column], expected, rtol=1e-6)


def test_intervals_have_the_binomial_width_in_persons_not_images():
    once = calibrated(400)
    truth, chances = once.truth.repeat(4, axis=0), once.probabilities.repeat(4, axis=0)
    for persons, units in ((np.arange(400).repeat(4), 400), (None, 1600)):
        scores = clinical_scores(Outcomes("abc", truth, chances, False, persons), 0)
        (low, high), right = scores["intervals"]["accuracy"], scores["accuracy"]
        assert high - low == pytest.approx(3.92 * (right * (1 - right) / units) ** 0.5, rel=0.1)


@pytest.mark.parametrize("multi_label", [False, True])
def test_calibration_sees_overconfidence(multi_label):
    honest = calibrated(3000, multi_label)
    bold = honest._replace(probabilities=honest.decisions.astype(float))
    errors = [clinical_scores(o, 0)["calibration"]["expected_error"] for o in (honest, bold)]
    assert errors[0] < 0.03
    assert errors[1] == pytest.approx(1 - clinical_scores(honest, 0)["accuracy"])


def test_a_few_right_answers_do_not_give_a_certain_score():
    truth = np.eye(2, dtype=bool)[[0] * 20 + [1] * 6]
    persons = np.append(np.arange(20), [20, 20, 21, 21, 22, 22])
    found = clinical_scores(Outcomes("ab", truth, truth * 1.0, False, persons), 0)["intervals"]
    for name, count in (("a", 20), ("b", 3)):
        exact = scipy.stats.binomtest(count, count).proportion_ci()
        assert found["sensitivity"][name] == pytest.approx(exact)
