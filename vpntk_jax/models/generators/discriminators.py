"""The discriminators that the built-in generators were trained against, over named weights."""

import itertools
from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import Array, Float

from vpntk_jax.models.generators.instance64 import CONDITION_SIZE, with_biases
from vpntk_jax.models.layers import Maps, average_pool, leaky, named_layer

Weights = Mapping[str, Array]

_PLAIN_CHANNELS = (3, 64, 64, 128, 128, 256, 256)
_RESIDUAL_CHANNELS = (64, 128, 256, 384)


def plain_shapes() -> dict[str, tuple[int, ...]]:
    pairs = enumerate(itertools.pairwise(_PLAIN_CHANNELS))
    return with_biases({f"{i}": (3, 3, *pair) for i, pair in pairs} | {"score": (4096, 1)})


def plain(weights: Weights, maps: Maps, _: Array) -> Float[Array, "batch"]:
    for i in range(len(_PLAIN_CHANNELS) - 1):
        maps = leaky(named_layer(weights, f"{i}", maps))
        maps = _halved(maps) if i % 2 else maps
    return named_layer(weights, "score", maps.reshape(len(maps), -1))[:, 0]


def residual_shapes() -> dict[str, tuple[int, ...]]:
    width = _RESIDUAL_CHANNELS[-1]
    kernels: dict[str, tuple[int, ...]] = {
        "stem": (3, 3, 3, 64),
        "hidden": (16 * width, width),
        "score": (width, 1),
    }
    for i, (inputs, outputs) in enumerate(itertools.pairwise(_RESIDUAL_CHANNELS)):
        kernels[f"{i}.a"], kernels[f"{i}.b"] = (3, 3, inputs, inputs), (3, 3, inputs, outputs)
        kernels[f"{i}.skip"] = (1, 1, inputs, outputs)
    return with_biases(kernels | {"projection": (CONDITION_SIZE, width)})


def residual(weights: Weights, maps: Maps, conditions: Array) -> Float[Array, "batch"]:
    maps = _halved(leaky(named_layer(weights, "stem", maps)))
    for i in range(len(_RESIDUAL_CHANNELS) - 1):
        path = leaky(
            named_layer(weights, f"{i}.b", _halved(leaky(named_layer(weights, f"{i}.a", maps))))
        )
        maps = (path + named_layer(weights, f"{i}.skip", _halved(maps))) / 2**0.5
    hidden = leaky(named_layer(weights, "hidden", maps.reshape(len(maps), -1)))
    agreement = jnp.sum(hidden * named_layer(weights, "projection", conditions), axis=1)
    return named_layer(weights, "score", hidden)[:, 0] + agreement / hidden.shape[1] ** 0.5


def _halved(maps: Maps) -> Maps:
    return average_pool(maps, maps.shape[1] // 2)
