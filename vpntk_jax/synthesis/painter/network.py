"""The painter: noise at every scale in, and the code and class as each layer's gain and shift.

Stored painters assume all of this. A painter keeps whatever layout it can find, and a classifier
would learn that for the class. So its coarse layers wrap around, and all that it knows of a place
is the distance from the centre, unless it is given a layout to paint over.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.models.layers import (
    Maps,
    average_pool,
    convolve,
    dense,
    double_bilinear,
    leaky,
    resize,
    standardise,
)
from vpntk_jax.structure.poses import Places

Weights = dict[str, Array]

# The width of the maps of each side, by the images' size. Large images are enlarged by a third at
# the end: the backbones see no finer, and patterns grow in whatever they cannot see.
_WIDTHS = {
    32: {4: 96, 8: 96, 16: 48, 32: 24},
    64: {4: 96, 8: 96, 16: 64, 32: 32, 64: 16},
    128: {6: 96, 12: 96, 24: 48, 48: 32, 96: 16},
    256: {6: 96, 12: 96, 24: 48, 48: 32, 96: 16, 192: 16},
}
_COARSE_LEVELS = 3  # These have two layers, and wrap around.
_COLOUR_LEVELS = 3  # The finest, each of which adds to the image.
_STYLE, _NOISE_MAPS = 128, 6
_FIRST_NOISE = (1.0, 0.7, 0.3, 0.1, 0.1, 0.1)
_RINGS = (8.0, 2.0)
_CLASS_GAIN = 3.0
_CELLS = (4, 4, 2, 1, 1, 1)  # The side of the layout's patch that one place of a level sees.
_GIST_SIDE = 8  # Of the layout as the style sees it.
_FLATTEST = 0.01  # A variance. A flatter layout's contrast is not scaled up.
_OVERSHOOT = 1.05  # So that black and white are within the reach of tanh.


def first_weights(
    size: int, channels: int, values: int, groups: int, key: Array, laid_out: bool = False
) -> Weights:
    """`values` is the length of a code."""
    widths, inputs = _WIDTHS[size], 0
    # Each matrix's gain and shape.
    drawn = {
        "code": (0.6, values, _STYLE),
        "class": (0.6 * (groups / values) ** 0.5, groups, _STYLE),
        "style": (0.6, _STYLE, _STYLE),
    }
    if laid_out:
        drawn["layout"] = (0.6, _GIST_SIDE**2, _STYLE)
    weights = {"noise": jnp.array(_FIRST_NOISE[: len(widths)]), "colour.bias": jnp.zeros(channels)}
    weights["edges"] = jnp.zeros(())  # A mark. Stored painters without it pad with zeros.
    for level, (side, width) in enumerate(widths.items()):
        inputs += _NOISE_MAPS + len(_RINGS) + laid_out * (_CELLS[level] ** 2 + channels + 2)
        for name in _layers(level, side):
            drawn[f"{name}.kernel"] = (2**0.5, 9 * inputs, width)
            drawn[f"{name}.style"] = (0.6, _STYLE, 2 * width)
            weights[f"{name}.bias"], inputs = jnp.zeros(2 * width), width
        if side > max(widths) >> _COLOUR_LEVELS:
            drawn[f"colour{side}"] = (0.12, width, channels)
    matrices = _normals(key, [shape for _, *shape in drawn.values()])
    for (name, (gain, rows, _)), matrix in zip(drawn.items(), matrices, strict=True):
        weights[name] = gain / rows**0.5 * matrix
    return weights


def paint(
    weights: Weights,
    codes: Float[Array, "batch value"],
    labels: Int[Array, "batch"],
    key: Array,
    size: int,
    layout: tuple[Maps, Places] | None = None,
) -> Maps:
    sides, batch = list(_WIDTHS[size]), len(codes)
    style = codes @ weights["code"] + _CLASS_GAIN * weights["class"][labels]
    if layout:
        guide = _guide(*layout, len(weights["colour.bias"]), sides[-1])
        style += average_pool(guide[..., :1], _GIST_SIDE).reshape(batch, -1) @ weights["layout"]
    style = jax.nn.silu(jax.nn.silu(style) @ weights["style"])
    noises = _normals(key, [(batch, side, side, _NOISE_MAPS) for side in sides])
    fine = functools.partial(_convolve, padding="edge" if "edges" in weights else "constant")
    maps: list[Maps] = []
    images = None
    for level, (side, noise) in enumerate(zip(sides, noises, strict=True)):
        noise *= weights["noise"][level]
        rings = jnp.broadcast_to(_rings(side), (batch, side, side, len(_RINGS)))
        guides = _guides(guide, side, _CELLS[level]) if layout else ()
        found = jnp.concatenate([*map(double_bilinear, maps), noise, rings, *guides], axis=-1)
        for name in _layers(level, side):
            modulation = style @ weights[f"{name}.style"] + weights[f"{name}.bias"]
            gain, shift = jnp.split(modulation[:, None, None], 2, axis=-1)
            layer = _convolve_wrapped if level < _COARSE_LEVELS else fine
            found = leaky(layer(found, weights[f"{name}.kernel"]) * (1 + gain) + shift)
        maps = [found]
        if side > sides[-1] >> _COLOUR_LEVELS:
            own = dense(found, weights[f"colour{side}"])
            images = own if images is None else own + double_bilinear(images)
    assert images is not None
    if layout:
        images += jnp.arctanh(resize(layout[0], sides[-1]) / _OVERSHOOT)
    images = _OVERSHOOT * jnp.tanh(images + weights["colour.bias"])
    return jax.image.resize(images, (batch, size, size, images.shape[-1]), "cubic")


def _guide(layouts: Maps, places: Places, channels: int, side: int) -> Maps:
    """A layout's contrast, its colours, and where each pixel lies in its template."""
    grey = layouts.mean(axis=-1, keepdims=True)
    contrast = standardise(grey.reshape(len(grey), -1), _FLATTEST).reshape(grey.shape)
    colours = jnp.broadcast_to(layouts, (*grey.shape[:3], channels))
    return resize(jnp.concatenate([contrast, colours, places], axis=-1), side)


def _guides(guide: Maps, side: int, cell: int) -> tuple[Maps, Maps]:
    """A coarse level sees the contrast more finely than it paints, in place of an encoder."""
    fine = average_pool(guide[..., :1], side * cell).reshape(-1, side, cell, side, cell)
    return fine.swapaxes(2, 3).reshape(-1, side, side, cell**2), average_pool(guide[..., 1:], side)


def _layers(level: int, side: int) -> Iterator[str]:
    return (f"layer{side}.{number}" for number in range(1 + (level < _COARSE_LEVELS)))


def _rings(side: int) -> Float[np.ndarray, "side side ring"]:
    squares = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    return 2 * np.exp(-(squares[:, None] + squares)[..., None] * np.array(_RINGS, np.float32))


def _normals(key: Array, shapes: Sequence[Sequence[int]]) -> list[Array]:
    """From one flat draw, which compiles much sooner than one for each."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = jnp.split(jax.lax.optimization_barrier(jax.random.normal(key, (ends[-1],))), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _convolve(maps: Maps, kernel: Array, padding: str) -> Maps:
    """A padding of zeros draws a line around the image."""
    padded = jnp.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)], padding)
    return convolve(padded, kernel.reshape(3, 3, maps.shape[-1], -1))[:, 1:-1, 1:-1]


def _convolve_wrapped(maps: Maps, kernel: Array) -> Maps:
    """As one matrix product, which is the fastest form on small maps."""
    for axis in (2, 1):
        maps = jnp.concatenate([jnp.roll(maps, 1, axis), maps, jnp.roll(maps, -1, axis)], axis=-1)
    return dense(maps, kernel)
