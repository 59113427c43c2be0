import json

import numpy as np
import pytest

import vpntk_jax
from vpntk_jax.evaluation.accuracy import accuracies


def test_balanced_accuracy_weighs_classes_equally():
    scores = accuracies(np.array([0, 0, 0, 2, -1]), np.array([0, 0, 0, 1, 0]))
    assert scores == {"accuracy": 0.75, "balanced_accuracy": 0.5}


def test_the_cnn_learns_and_classes_are_matched_by_name(stripes, tmp_path):
    images, labels = stripes
    only_the_second_class = images[101::2], np.char.upper(labels[101::2])
    out = tmp_path / "scores.json"
    scores = vpntk_jax.evaluate(
        (images[::2], labels[::2]), only_the_second_class, out=out, steps=25
    )
    assert scores["accuracy"] > 0.9
    assert scores["private"] is False
    assert json.loads(out.read_text()) == scores


def test_classes_that_do_not_match_are_refused(stripes):
    with pytest.raises(vpntk_jax.InputError, match="lacks"):
        vpntk_jax.evaluate(stripes, "digits:test")
