"""A release that was made with the user's own backbone and NTK network."""

import flax.linen
import jax
import numpy as np
import optax
import pytest
from flax import nnx

import vpntk_jax
from vpntk_jax.core.synthesis import FitConfig, draw, prompt_fit

KEY = jax.random.key(0)


class Backbone(nnx.Module):
    def __init__(self):
        self.layer = nnx.Conv(3, 8, (8, 8), strides=8, rngs=nnx.Rngs(0))

    def __call__(self, images):
        return nnx.tanh(self.layer(images))


class Network(flax.linen.Module):
    @flax.linen.compact
    def __call__(self, tokens):
        return flax.linen.tanh(flax.linen.Dense(8)(tokens))


def test_it_is_saved_loaded_fitted_and_drawn_from(generator, tmp_path):
    labels = np.arange(200) % 2
    images = np.random.default_rng(0).integers(40, size=(200, 8, 8)) + 50
    images = (images + 120 * labels[:, None, None]).astype(np.uint8)
    own = {"backbone": Backbone(), "network": Network()}
    vpntk_jax.make_release(
        vpntk_jax.Dataset(images, labels, classes=["dark", "light"]),
        vpntk_jax.Accountant(epsilon=10),
        vpntk_jax.ReleaseConfig(method="paper"),
        **own,
    ).save(tmp_path)
    config = FitConfig(site="pixel", kappa=1, alpha=0, steps=60, images_per_step=8)
    release = vpntk_jax.Release.load(tmp_path, **own)
    algorithm = prompt_fit(release, generator, optax.adam(3e-2), config)
    made, labels = draw(algorithm, algorithm.run(KEY)[0], KEY, count=20)
    assert made[labels == 1].mean() > made[labels == 0].mean() + 30
    without = vpntk_jax.Release.load(tmp_path, network=Network())
    with pytest.raises(vpntk_jax.InputError, match="pass that module"):
        prompt_fit(without, generator, config=config)
