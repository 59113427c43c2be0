"""The prompts that the built-in generators take inside each layer."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
from jaxtyping import Array

from vpntk_jax.models.layers import Maps

# Prompts are scaled so that one step size suits them all. Stored prompts assume these.
INPUT_PATH_SCALE, OUTPUT_PATH_SCALE = 1 / 11.3, 1 / 17
_PROMPT_SCALE = 0.3
_LARGEST_MAP = 8


def layer_sites(layers: Sequence[tuple[int, int]]) -> dict[str, tuple[int, ...]]:
    """The sites of layers with the given sides and channels."""
    sites: dict[str, tuple[int, ...]] = {}
    for i, (side, channels) in enumerate(layers):
        sites |= {f"{i}.mix": (channels,) * 2, f"{i}.gain": (channels,), f"{i}.bias": (channels,)}
        if side <= _LARGEST_MAP:
            sites[f"{i}.map"] = (side, side, channels)
    return sites


def prompted(
    maps: Maps, prompts: Mapping[str, Array], layer: int, bias: Array | None = None
) -> Maps:
    """The layer's prompts, applied to `maps` plus `bias` in one matrix product."""
    mix, offset = affine(prompts, layer)
    return maps @ mix + (offset if bias is None else offset + bias @ mix)


def affine(prompts: Mapping[str, Array], layer: int) -> tuple[Array, Array]:
    """The layer's prompts as a matrix on its channels, and an offset."""
    change = prompts[f"{layer}.mix"]
    mix = jnp.eye(len(change), dtype=change.dtype) + change / len(change) ** 0.5
    mix *= 1 + _PROMPT_SCALE * prompts[f"{layer}.gain"]
    return mix, _PROMPT_SCALE * (prompts[f"{layer}.bias"] + prompts.get(f"{layer}.map", 0))
