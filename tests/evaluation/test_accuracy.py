import json

import jax
import numpy as np
import pytest
from flax import nnx

import vpntk_jax
from vpntk_jax.evaluation.accuracy import accuracies
from vpntk_jax.evaluation.features import _used_backbones
from vpntk_jax.evaluation.models import SmallImageResNet
from vpntk_jax.evaluation.training import scoring_settings


def test_balanced_accuracy_weighs_classes_equally():
    scores = accuracies(np.array([0, 0, 0, 2, -1]), np.array([0, 0, 0, 1, 0]))
    assert scores == {"accuracy": 0.75, "balanced_accuracy": 0.5}


def test_the_cnn_learns_and_classes_are_matched_by_name(stripes, pretrained, tmp_path):
    pretrained("resnet50", 64)
    images, labels = stripes
    only_the_second_class = images[101::2], np.char.upper(labels[101::2])
    out = tmp_path / "scores.json"
    scores = vpntk_jax.evaluate(
        (images[::2], labels[::2]), only_the_second_class, out=out, steps=25, probe_images=20
    )
    assert scores["accuracy"] > 0.9
    assert scores["private"] is False
    assert json.loads(out.read_text()) == scores
    assert scores["class_accuracy"] == {"down": scores["accuracy"]}
    assert scores["features"]["probe_accuracy"] > 0.9
    page = (tmp_path / "scores.not_private.html").read_text("utf-8")
    assert "NOT PRIVATE" in page
    assert "Fréchet distance on resnet50 features" in page


def test_the_probe_avoids_the_runs_backbones(finished_run):
    assert _used_backbones(finished_run / "images") == {"resnet18"}


def test_the_full_protocol_has_resnet18s_parameters():
    width = scoring_settings("full", "fast", None).width
    model = nnx.eval_shape(lambda: SmallImageResNet(width, 10, nnx.Rngs(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param))) == 11_173_962
    images = np.zeros((2, 32, 32, 3), np.float32)
    assert jax.eval_shape(lambda model: model(images, training=False), model).shape == (2, 10)


def test_classes_that_do_not_match_are_refused(stripes):
    with pytest.raises(vpntk_jax.InputError, match="lacks"):
        vpntk_jax.evaluate(stripes, "digits:test")
