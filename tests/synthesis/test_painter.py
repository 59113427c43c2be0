"""From images with no up and down to painted samples, through a tiny backbone."""

import chex
import jax
import numpy as np
import pytest
from flax import nnx

import vpntk_jax
from vpntk_jax.core.synthesis import FitConfig, auto_fit, draw, fitted_of
from vpntk_jax.files.prompts import load_fitted, save_fitted
from vpntk_jax.structure import turns
from vpntk_jax.synthesis.painter import network
from vpntk_jax.synthesis.painter.model import Painter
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
    chex.assert_trees_all_equal(again.tones, first.tones)
    assert again.tones and again.coding.turnable and again.layout is None
    algorithm = auto_fit([again, released(["blue", "pink"], 1)], config=FitConfig(steps=60))
    assert (algorithm.task.kind, algorithm.task.source) == ("painter", None)
    state, _ = algorithm.run(KEY)
    images, labels = draw(algorithm, state, KEY, count=20)
    for label, name in enumerate(algorithm.classes):
        assert images[labels == label].mean(axis=(0, 1, 2)) == pytest.approx(STAINS[name], abs=25)
    assert vpntk_jax.painter_fit(again).task.kind == "painter"
    prompted = vpntk_jax.prompt_fit(again)  # Trying a generator on the same release stays free.
    assert jax.eval_shape(prompted.step, KEY, jax.eval_shape(prompted.init, KEY))[1].loss.ndim == 0
    save_fitted(tmp_path / "prompts.safetensors", fitted_of(algorithm, state, np.zeros(0)))
    kept = load_fitted(tmp_path / "prompts.safetensors").tones
    chex.assert_trees_all_close(kept, algorithm.task.releases.tones)
    stored = Painted.of(algorithm.kernel, state).store()
    chex.assert_trees_all_equal(Painted.load(stored).store(), stored)


def test_scans_in_several_planes_are_painted_over_their_layouts(shapes, tmp_path):
    images = shapes.copy()
    images[:, :16] //= 2  # So that they have an up and a down.
    data = vpntk_jax.Dataset(images, np.arange(600) % 2, classes=["both", "rings"])
    release = vpntk_jax.make_release(data, vpntk_jax.Accountant(epsilon=30), backbone=Backbone())
    release = vpntk_jax.Release.load(release.save(tmp_path), backbone=Backbone())
    algorithm = auto_fit(release)
    assert release.coding.codes.by_plane and algorithm.task.kind == "painter"
    assert vpntk_jax.refiner_fit(release).task.kind == "structure"
    state = algorithm.init(KEY)
    assert jax.eval_shape(algorithm.step, KEY, state)[1].loss.ndim == 0
    assert release.tones is None and "whole.pixels" in release.sums
    own = Painted.load(Painted.of(algorithm.kernel, state).store())
    painter = Painter(own.codes, own.rows, own.shares, 32, 1, own.turnable, own.structures)
    made = jax.jit(Painter.paint)(painter, own.weights, KEY, np.arange(8) % 2)
    pairs = zip(np.asarray(made.images), np.asarray(made.layouts), strict=True)
    assert np.median([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs]) > 0.4


def test_the_painter_s_padding_draws_no_line():
    weights = network.first_weights(32, 1, 5, 2, KEY)
    weights["noise"] *= 0
    images = jax.jit(network.paint, static_argnums=4)(
        weights, np.ones((1, 5)), np.arange(1), KEY, 32
    )
    steps = np.abs(np.diff(images[0, ..., 0], axis=0)).mean(axis=1)
    assert max(steps[0], steps[-1]) < steps[1:-1].max()


@pytest.mark.parametrize("laid_out", [False, True])
@pytest.mark.parametrize("size", [64, 128, 256])
def test_every_size_is_painted(size, laid_out):
    def painted():
        weights = network.first_weights(size, 3, 5, 2, KEY, laid_out)
        layout = (np.zeros((2, 64, 64, 1)), np.zeros((2, 64, 64, 2))) if laid_out else None
        return network.paint(weights, np.zeros((2, 5)), np.arange(2), KEY, size, layout)

    assert jax.eval_shape(painted).shape == (2, size, size, 3)


def test_all_eight_turns_are_drawn():
    images = np.broadcast_to(np.arange(4.0).reshape(2, 2, 1), (100, 2, 2, 1))
    assert len(np.unique(turns.turned(images, KEY), axis=0)) == 8
