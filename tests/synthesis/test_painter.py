"""From images with no up and down to painted samples, through a tiny backbone."""

import chex
import jax
import numpy as np
import pytest
from flax import nnx

import vpntk_jax
from vpntk_jax.core.synthesis import FitConfig, auto_fit, draw
from vpntk_jax.structure import turns
from vpntk_jax.synthesis.painter import network
from vpntk_jax.synthesis.painter.synthesiser import Painted

KEY = jax.random.key(0)
STAINS = {"pink": [220, 120, 170], "blue": [90, 90, 200]}


class Backbone(nnx.Module):
    def __init__(self):
        self.layer = nnx.Conv(3, 8, (8, 8), strides=8, rngs=nnx.Rngs(0))

    def __call__(self, images):
        return nnx.tanh(self.layer(images))


def released(classes, seed):
    labels = np.array(classes * 150)
    random = np.random.default_rng(seed)
    grain = random.normal(0, 15, (300, 16, 16, 1))
    images = (grain + np.array([STAINS[name] for name in labels])[:, None, None]).clip(0, 255)
    data = vpntk_jax.Dataset(images.astype(np.uint8), labels, classes=classes)
    return vpntk_jax.make_release(data, vpntk_jax.Accountant(epsilon=50), backbone=Backbone())


def test_two_sites_codes_are_stored_and_painted_in_their_stains(tmp_path):
    first = released(["pink", "blue"], 0)
    again = vpntk_jax.Release.load(first.save(tmp_path), backbone=Backbone())
    chex.assert_trees_all_equal(again.coding.codes, first.coding.codes)
    chex.assert_trees_all_equal(again.statistics, first.statistics)
    assert again.coding.turnable and again.layout is None
    algorithm = auto_fit([again, released(["blue", "pink"], 1)], config=FitConfig(steps=60))
    assert (algorithm.task.kind, algorithm.task.source) == ("painter", None)
    state, _ = algorithm.run(KEY)
    images, labels = draw(algorithm, state, KEY, count=20)
    for label, name in enumerate(algorithm.classes):
        assert images[labels == label].mean(axis=(0, 1, 2)) == pytest.approx(STAINS[name], abs=25)
    assert vpntk_jax.painter_fit(again).task.kind == "painter"
    prompted = vpntk_jax.prompt_fit(again)  # Trying a generator on the same release stays free.
    assert jax.eval_shape(prompted.step, KEY, jax.eval_shape(prompted.init, KEY))[1].loss.ndim == 0
    stored = Painted.of(algorithm.kernel, state).store()
    chex.assert_trees_all_equal(Painted.load(stored).store(), stored)


@pytest.mark.parametrize("size", [64, 128, 256])
def test_every_size_is_painted(size):
    def painted():
        weights = network.first_weights(size, 1, 5, 2, KEY)
        return network.paint(weights, np.zeros((2, 5)), np.arange(2), KEY, size)

    assert jax.eval_shape(painted).shape == (2, size, size, 1)


def test_all_eight_turns_are_drawn():
    images = np.broadcast_to(np.arange(4.0).reshape(2, 2, 1), (100, 2, 2, 1))
    assert len(np.unique(turns.turned(images, KEY), axis=0)) == 8
