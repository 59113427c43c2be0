import json

import numpy as np
import pytest
import scipy.special
from sklearn import metrics

from vpntk_jax import InputError
from vpntk_jax.boundary.examples import private_data
from vpntk_jax.boundary.holdout import Holdout, contributions, holdout_queries, noised_size
from vpntk_jax.classifier import tallies
from vpntk_jax.classifier.head import decisions
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.files.holdout import read_holdout
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.clipping import Factors, norms
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.privacy.sums import clipped_sums


def outcomes(classes, multi_label, count=2000):
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(count, classes))
    if multi_label:
        return (logits + random.logistic(size=logits.shape) > 0) * 1, scipy.special.expit(logits)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return labels, scipy.special.softmax(logits, axis=1)


def examples(labels, **columns):
    features, classes = np.arange(len(labels))[:, None], labels.shape[1:] or [labels.max() + 1]
    source = open_source((features, labels), multi_label=labels.ndim == 2)._replace(**columns)
    return private_data(source, list(map(str, range(*classes))), None, None)


def reserved(labels, epsilon, seed=0):
    held = Holdout(examples(labels))
    held.reserve(Account(make_budget(epsilon=epsilon), SeededNoise(seed)))
    return held


def scored(folder, labels, probabilities, epsilon, seed=0):
    reserved(labels, epsilon, seed).score(folder, "a model", lambda _: probabilities)
    return read_holdout(folder)


@pytest.mark.parametrize(("classes", "multi_label"), [(2, False), (5, False), (4, True)])
def test_with_little_noise_the_scores_are_scikit_learns(tmp_path, classes, multi_label):
    labels, probabilities = outcomes(classes, multi_label)
    unread = np.where(np.arange(2000)[:, None] < 100, np.nan, probabilities)
    scores = scored(tmp_path, labels, unread, 1000)
    labels, probabilities = labels[100:], probabilities[100:]
    said = probabilities > 0.5 if multi_label else probabilities.argmax(axis=1)
    confusion = metrics.multilabel_confusion_matrix if multi_label else metrics.confusion_matrix
    assert np.abs(scores["confusion_matrix"] - confusion(labels, said)).max() <= 2
    assert scores["accuracy"] == pytest.approx(np.mean(labels == said), abs=0.002)
    truth = labels if multi_label else np.eye(classes)[labels]
    assert -0.02 < scores["auc"] - metrics.roc_auc_score(truth, probabilities) < 0.003
    said = said if multi_label else np.eye(classes, dtype=bool)[said]
    columns = {"labels": labels, "probabilities": probabilities, "decisions": said}
    for part in tallies.contributions(columns).values():
        assert norms(Factors(*(x.astype(float) for x in part))).max() < 1 + 1e-6


def test_the_stated_noise_is_the_real_one(tmp_path):
    given = outcomes(2, False)
    runs = [scored(tmp_path, *given, 1, seed) for seed in range(60)]
    for score, stated in [("accuracy", "noise_stddev"), ("auc", "auc_noise_stddev")]:
        spread = np.std([run[score] for run in runs])
        assert spread == pytest.approx(np.mean([run[stated] for run in runs]), rel=0.25)


def test_an_auc_that_would_be_all_noise_is_left_out(tmp_path):
    scores = scored(tmp_path, *outcomes(2, False, 20), 0.1)
    assert scores["auc"] is None
    assert scores["noise_stddev"] > 0.1


def test_there_is_one_look(tmp_path):
    labels, probabilities = outcomes(2, False, 20)
    held = reserved(labels, 1)
    held.score(tmp_path, "a model", lambda _: probabilities)
    with pytest.raises(RuntimeError, match="one look"):
        held.score(tmp_path, "a model", lambda _: probabilities)


@pytest.mark.parametrize(("count", "share"), [(5000, 0.05), (2700, 0.1), (300, 0.25)])
def test_a_small_holdout_gets_a_larger_share_and_a_useless_one_is_said(count, share, caplog):
    data = examples(np.arange(count) % 2)
    first, again = (Account(make_budget(epsilon=1), SeededNoise(seed)) for seed in range(2))
    Holdout(data).reserve(first)
    assert 1 - first.share_left == pytest.approx(share + 0.002)
    assert ("too small" in caplog.text) == (count == 300)
    Holdout(data).reserve(again, paid=first.spends)
    assert again.spends == first.spends[1:]


def test_typed_subgroups_are_scored_at_the_models_threshold(tmp_path):
    (labels, probabilities), sexes = outcomes(2, False), np.resize(["f", "M", "Roe", "M"], 2000)
    probabilities[sexes == "f"] = 0.5
    held = Holdout(examples(labels, groups=sexes.tolist()), ["F", "M"])
    held.reserve(Account(make_budget(epsilon=1000), SeededNoise(0)))
    held.score(tmp_path, "a model", lambda _: probabilities, np.array([0.8, 0.2]), 1)
    scores, cases = read_holdout(tmp_path)["groups"]["scores"], (sexes == "M") & (labels == 1)
    assert list(scores) == ["F", "M"]
    assert [scores["F"][n] for n in ("sensitivity", "specificity")] == pytest.approx(
        [1, 0], abs=0.01
    )
    assert scores["M"]["sensitivity"] == pytest.approx(
        np.mean(probabilities[cases, 1] > 0.2), abs=0.01
    )
    for typed in ([], ["F", "Male"], ["F", "f"]):
        with pytest.raises(InputError, match="type each once"):
            Holdout(held.data, typed)


@pytest.mark.sensitivity
@pytest.mark.parametrize(("classes", "multi_label"), [(2, False), (5, False), (4, True)])
def test_a_person_in_several_subgroups_moves_no_tally_past_its_bound(classes, multi_label):
    labels, probabilities = outcomes(classes, multi_label, 50)
    said = decisions(probabilities, None, multi_label)
    columns = {"probabilities": probabilities, "decisions": said, "groups": np.arange(50) % 3 - 1}
    rows = rows_of(labels, ["canary"] * 6 + list(map(str, range(44))), **columns)
    queries = holdout_queries(1, classes, multi_label, 2)
    whole, rest = (
        clipped_sums(queries, [rows.take(slice(i, None))], contributions, "person") for i in (0, 6)
    )
    assert all(0.1 < np.linalg.norm(whole[name] - rest[name]) <= 1 for name in queries)


@pytest.mark.sensitivity
def test_a_person_with_many_images_moves_the_size_by_one():
    rows = rows_of(np.arange(50) % 2, ["canary"] * 6 + list(map(str, range(44))))
    budget = make_budget(epsilon=1, unit="person")
    whole, rest = (
        noised_size(Account(budget, SeededNoise(0)), rows.take(slice(i, None)), 1) for i in (0, 6)
    )
    assert whole.value - rest.value == pytest.approx(1, abs=1e-3)
    assert whole.noise_stddev >= (2 * budget.rho) ** -0.5


def test_a_holdout_per_image_does_not_go_with_data_per_person():
    with pytest.raises(InputError, match="protected per person"):
        reserved(np.arange(4) % 2, 1).reserve(Account(make_budget(epsilon=1, unit="person")))


WHOLE = {"model": "a model", "accuracy": 0.5, "noise_stddev": 0.1}


@pytest.mark.parametrize(
    "content",
    [
        b'{"model": "a',
        b"\xff",
        [],
        {},
        WHOLE | {"accuracy": "high"},
        WHOLE | {"auc": float("nan")},
        WHOLE | {"classes": ["a", "b"], "confusion_matrix": [[1]]},
    ],
)
def test_a_damaged_file_gets_a_message(tmp_path, content):
    text = content if isinstance(content, bytes) else json.dumps(content).encode()
    (tmp_path / "holdout.json").write_bytes(text)
    with pytest.raises(InputError, match=r"holdout\.json is damaged"):
        read_holdout(tmp_path)
