import json

import numpy as np
import pytest
import scipy.special
from sklearn import metrics

from vpntk_jax import InputError
from vpntk_jax.boundary.examples import private_data
from vpntk_jax.boundary.holdout import Holdout
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.diagnosis import tallies
from vpntk_jax.files.holdout import read_holdout
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.clipping import Factors, norms
from vpntk_jax.privacy.noise import SeededNoise


def outcomes(classes, multi_label, count=2000):
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(count, classes))
    if multi_label:
        return (logits + random.logistic(size=logits.shape) > 0) * 1, scipy.special.expit(logits)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return labels, scipy.special.softmax(logits, axis=1)


def reserved(labels, epsilon, seed=0):
    source = open_source((np.ones((len(labels), 1)), labels), multi_label=labels.ndim == 2)
    held = Holdout(private_data(source, None, None, None))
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
    for part in tallies.contributions({"labels": labels, "probabilities": probabilities}).values():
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


def test_there_is_one_look(tmp_path, caplog):
    labels, probabilities = outcomes(2, False, 20)
    held = reserved(labels, 1)
    held.score(tmp_path, "a model", lambda _: probabilities)
    (tmp_path / "holdout.json").unlink()
    held.score(tmp_path, "a model", lambda _: probabilities)
    assert read_holdout(tmp_path) is None
    assert "lost" in caplog.text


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
