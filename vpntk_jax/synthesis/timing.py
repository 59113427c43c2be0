"""Times the parts of a run on this machine, on blank inputs and with no weights downloaded."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.loading import blank_backbone
from vpntk_jax.models.backbones.vit import hastened
from vpntk_jax.models.generators.base import zero_prompts
from vpntk_jax.models.generators.loading import default_generator, load_generator
from vpntk_jax.models.layers import Maps
from vpntk_jax.presets.quality import QUALITIES
from vpntk_jax.structure.atlas import LARGEST_SIDE
from vpntk_jax.synthesis.refiner import network

_REPEATS = 3


class Timing(NamedTuple):
    """Seconds for one image to pass forward, and for compiling all four."""

    viewing: float
    labelling: float
    generating: float
    refining: float
    compiling: float


@functools.cache
def timed(quality: str, size: int, channels: int) -> Timing:
    preset, side = QUALITIES[quality], min(size, LARGEST_SIDE)
    batch = batch_size_for(max(size, 64))
    images = np.zeros((batch, size, size, channels), np.float32)
    viewer = blank_backbone("resnet18", preset.backbone_input(size))
    labeller = hastened(blank_backbone(preset.labeller_backbone, preset.labeller_size))
    generator = load_generator(default_generator(size), size)
    latents = np.zeros((batch, generator.latent_size), np.float32)
    key = jax.random.key(0)
    pairs = [
        _seconds(_features, viewer, images),
        _seconds(_features, labeller, images),
        _seconds(lambda g, z: g(z, zero_prompts(g)), generator, latents),
        _seconds(
            functools.partial(network.refine, size=size),
            jax.jit(network.first_weights, static_argnums=(0, 1, 2))(size, side, channels, key),
            images[:, :side, :side],
            jnp.zeros((batch, side, side, 2)),
            latents[:, : network.LATENT],
            key,
        ),
    ]
    running, compiling = np.transpose(pairs)
    return Timing(*(running / batch).tolist(), float(compiling.sum()))  # type: ignore[call-arg]


def _features(backbone: Backbone, images: Maps) -> jax.Array:
    return backbone.features(images)


def _seconds(function: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Of the fastest call, and what the first took more."""
    compiled, arguments, seconds = jax.jit(function), jax.device_put(arguments), []
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        seconds.append(time.perf_counter() - start)
    return min(seconds), seconds[0] - min(seconds)
