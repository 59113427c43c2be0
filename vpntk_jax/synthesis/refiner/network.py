"""The refiner: a U-Net from a blurred layout to an image. Stored refiners assume all of this.

It starts as the identity. It narrows to 8 px and widens again to the images' size, so past the
layout's own side, all that it draws was learned from the release. A pretrained one was no
better on faces, and would need weights for each size.
"""

import itertools
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps, average_pool, convolve, double_bilinear, leaky
from vpntk_jax.structure.poses import Places, warped

LATENT = 32

# The width of the maps of each side, by the images' size.
_WIDTHS = {
    32: {4: 64, 8: 64, 16: 32, 32: 16},
    64: {8: 64, 16: 48, 32: 32, 64: 16},
    128: {8: 64, 16: 48, 32: 32, 64: 16, 128: 16},
    256: {8: 64, 16: 48, 32: 32, 64: 16, 128: 16, 256: 8},
}
_ATLAS_SIDE, _ATLAS_WIDTH = 32, 8
# So that one learning rate suits every weight.
_BIAS, _NOISE, _STYLE, _ATLAS, _OUTPUT = 0.3, 0.3, 0.5, 0.5, 0.5
_INSIDE = 0.97  # Keeps black and white off the flat ends of tanh.


def first_weights(size: int, side: int, channels: int, key: Array) -> dict[str, Array]:
    """`side` and `channels` are the layouts'."""
    widths = _WIDTHS[size]
    sides = sorted(widths)
    weights: dict[str, tuple[float, tuple[int, ...]]] = {}  # Standard deviations and shapes.
    seen = [s for s in sides if s <= side][::-1]

    def add(name: str, inputs: int, outputs: int) -> None:
        weights[f"{name}.kernel"] = 1.0, (3, 3, inputs, outputs)
        weights[f"{name}.bias"] = 0.0, (outputs,)

    add(f"down{side}", channels, widths[side])
    for finer, coarser in itertools.pairwise(seen):
        add(f"down{coarser}", widths[finer], widths[coarser])
    for coarser, finer in itertools.pairwise(sides):
        add(f"narrow{finer}", widths[coarser], widths[finer])
        add(f"up{finer}", widths[finer], widths[finer])
        weights[f"noise{finer}"] = 0.1, (widths[finer],)
        weights[f"style{finer}"] = 0.1, (LATENT, 2 * widths[finer])
        if finer <= side:
            weights[f"atlas{finer}"] = 1.0, (_ATLAS_WIDTH, widths[finer])
    weights["atlas"] = 0.0, (_ATLAS_SIDE, _ATLAS_SIDE, _ATLAS_WIDTH)
    weights["start"] = 0.5, (LATENT, 16 * widths[sides[0]])
    weights["output"] = 0.0, (widths[size], channels)
    lengths = [math.prod(shape) for _, shape in weights.values()]
    # One draw for all, since each would take its own while to compile.
    draws = jax.lax.optimization_barrier(jax.random.normal(key, (sum(lengths),), jnp.float32))
    pairs = zip(weights.items(), jax.lax.split(draws, lengths), strict=True)
    return {name: scale * draw.reshape(shape) for (name, (scale, shape)), draw in pairs}


def refine(
    weights: Mapping[str, Array],
    layouts: Maps,
    places: Places,
    latents: Float[Array, "batch latent"],
    key: Array,
    size: int,
) -> Maps:
    def layer(name: str, maps: Maps) -> Maps:
        kernel = weights[f"{name}.kernel"] * (2 / 9 / maps.shape[-1]) ** 0.5
        return convolve(maps, kernel) + _BIAS * weights[f"{name}.bias"]

    sides, seen, maps = sorted(_WIDTHS[size]), {}, 2 * layouts
    for side in (s for s in sides[::-1] if s <= layouts.shape[1]):
        maps = seen[side] = leaky(layer(f"down{side}", average_pool(maps, side)))
    latents /= LATENT**0.5
    start = (latents @ weights["start"]).reshape(len(latents), 4, 4, -1)
    maps += start if sides[0] == 4 else double_bilinear(start)
    # What the refiner knows of each place in the template follows that place into the pose.
    atlas = _ATLAS * warped(weights["atlas"][None], average_pool(places, _ATLAS_SIDE))
    for side in sides[1:]:
        maps = leaky(layer(f"narrow{side}", maps))
        if side in seen:
            maps += average_pool(atlas, side // 2) @ weights[f"atlas{side}"] / _ATLAS_WIDTH**0.5
        maps = double_bilinear(maps) + seen.get(side, 0)
        noise = _pixel_noise(jax.random.fold_in(key, side), maps)
        maps = layer(f"up{side}", maps + _NOISE * weights[f"noise{side}"] * noise)
        gain, shift = jnp.split(_STYLE * (latents @ weights[f"style{side}"])[:, None, None], 2, -1)
        maps = leaky(maps * (1 + gain) + shift)
    while layouts.shape[1] < size:
        layouts = double_bilinear(layouts)
    detail = maps @ weights["output"] * (2 / maps.shape[-1]) ** 0.5
    return jnp.tanh(jnp.arctanh(_INSIDE * layouts) + _OUTPUT * detail)


def _pixel_noise(key: Array, maps: Maps) -> Float[Array, "batch height width 1"]:
    """Drawn flat, which gives the same values. With a last axis of 1 it compiles for seconds."""
    flat = jax.random.normal(key, (math.prod(maps.shape[:3]),))
    return jax.lax.optimization_barrier(flat).reshape(*maps.shape[:3], 1)
