"""One vector for a whole image: each channel's mean and spread, at several depths of a backbone.

Early stages see stain and texture, and late ones shapes. It is pure and differentiable. Stored
models and feature files name their descriptor, so none of these may ever change.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.resnet import ResNet
from vpntk_jax.models.backbones.vit import VisionTransformer
from vpntk_jax.models.layers import Maps, average_pool

MOMENTS = "moments"
PLAIN = "plain"  # The backbone's own vector: its class token, or the mean of its last stage.
ROOTS = "roots"  # Of labellers up to format 3.

_CENTRE_STDDEV = 0.15  # Of the central window, in sides of the image.
_SMALLEST_VARIANCE = 1e-6  # Keeps the root's gradient finite.
_DEEP = 4
_ROOTS_SIDES = (4, 4, 2, 1)


class Block(NamedTuple):
    """One moment of one stage under one window: `pooled` is the weighted sum of `values`."""

    window: Float[np.ndarray, "height width"]
    values: Float[Array, "batch position channel"]
    pooled: Float[Array, "batch channel"]


def descriptor(backbone: Backbone, images: Maps) -> Float[Array, "batch feature"]:
    """Of unit norm, with an equal part for each block. Images are in [−1, 1]."""
    return descriptor_of(stages_of(backbone, images))


def stages_of(backbone: Backbone, images: Maps) -> tuple[Maps, ...]:
    """Each once, and then a transformer's class token, as a map of one position."""
    if isinstance(backbone, VisionTransformer):
        stages, token = backbone.stages_and_features(images)
        return *stages, token[:, None, None]
    return tuple({id(maps): maps for maps in backbone.stages(images)}.values())


def descriptor_of(stages: tuple[Maps, ...]) -> Float[Array, "batch feature"]:
    """For a caller that has run the backbone already."""
    return jnp.concatenate([block.pooled for block in blocks(stages)], axis=1)


def ends_with_plain(backbone: Backbone) -> bool:
    """Whether the descriptor's last block is the backbone's own vector, up to its length."""
    return isinstance(backbone, ResNet | VisionTransformer)


def describe(kind: str, backbone: Backbone, images: Maps) -> Float[Array, "batch feature"]:
    if kind == MOMENTS:
        return descriptor(backbone, images)
    if kind == ROOTS and isinstance(backbone, ResNet):
        stages = zip(backbone.stages(images), _ROOTS_SIDES, strict=True)
        roots = [jnp.sqrt(average_pool(x, side)).reshape(len(images), -1) for x, side in stages]
        return jnp.hstack([x / (jnp.linalg.norm(x, axis=1, keepdims=True) + 1e-12) for x in roots])
    return backbone.features(images)


def blocks(stages: tuple[Maps, ...]) -> list[Block]:
    found = [
        block
        for depth, maps in enumerate(stages, 1)
        for block in _moments(maps, _only_mean(stages, depth))
    ]

    def normed(block: Block) -> Block:
        factor = jax.lax.rsqrt(len(found) * (block.pooled**2).sum(axis=1, keepdims=True) + 1e-20)
        return Block(block.window, block.values * factor[:, None], block.pooled * factor)

    return list(map(normed, found))


def are_spreads(backbone: Backbone, size: int) -> Bool[np.ndarray, "feature"]:
    images = jax.ShapeDtypeStruct((1, size, size, 3), np.float32)
    stages = jax.eval_shape(stages_of, backbone, images)
    return np.concatenate(
        [
            np.repeat([False] if _only_mean(stages, depth) else [False, True] * 2, maps.shape[-1])
            for depth, maps in enumerate(stages, 1)
        ]
    )


def _only_mean(stages: tuple[Maps, ...], depth: int) -> bool:
    """A deep stage has few positions and many channels."""
    return depth >= min(len(stages), _DEEP) or stages[depth - 1].shape[1:3] == (1, 1)


def _moments(maps: Maps, only_mean: bool) -> Iterator[Block]:
    _, height, width, channels = maps.shape
    tokens = maps.reshape(maps.shape[0], height * width, channels)
    centre = np.outer(_bell(height), _bell(width))
    whole = np.full_like(centre, 1 / centre.size)
    for window in (whole,) if only_mean else (whole, centre):
        mean = (tokens * window.reshape(-1, 1)).sum(axis=1)
        yield Block(window, tokens, mean)
        if not only_mean:
            squares = (tokens - mean[:, None]) ** 2 + _SMALLEST_VARIANCE
            spread = jnp.sqrt((squares * window.reshape(-1, 1)).sum(axis=1))
            yield Block(window, squares / spread[:, None], spread)


def _bell(side: int) -> Float[np.ndarray, "side"]:
    weights = np.exp(-((((np.arange(side) + 0.5) / side - 0.5) / _CENTRE_STDDEV) ** 2) / 2)
    return (weights / weights.sum()).astype(np.float32)
