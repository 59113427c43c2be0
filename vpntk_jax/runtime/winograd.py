"""3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray, arXiv 1509.09308), for a CPU.

Each square of 4×4 outputs takes 36 products of channels, where the definition takes 144. Along an
axis, the inputs and the kernel are evaluated as polynomials at a few points, multiplied there, and
interpolated back. Results differ from the definition's by a few millionths of their size.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

TILE = 4

_POINTS = (0, 1, -1, 2, -2)  # And infinity.
_FEWEST_CHANNELS, _FEWEST_TILES = 32, 32


class _Transforms(NamedTuple):
    inputs: Float[np.ndarray, "point input"]
    kernel: Float[np.ndarray, "point tap"]
    outputs: Float[np.ndarray, "output point"]


def pays(maps: tuple[int, ...], kernel: tuple[int, ...]) -> bool:
    """By their shapes."""
    (batch, height, width, _), (size, _, inputs, outputs) = maps, kernel
    if size != 3:
        return False
    # The transforms cost as much for each channel, and the kernel's as much for any batch.
    enough_tiles = batch * height * width >= _FEWEST_TILES * TILE**2
    return enough_tiles and min(height, width) >= TILE and min(inputs, outputs) >= _FEWEST_CHANNELS


def convolve(maps: Array, kernel: Array, zoom: int = 1) -> Array:
    """With zero padding, on NHWC maps whose pixels are first repeated `zoom` times, 1 or 2."""
    (height, width), (inputs, outputs), step = maps.shape[1:3], kernel.shape[2:], TILE // zoom
    maps = jnp.pad(maps, ((0, 0), (0, -height % step), (0, -width % step), (0, 0)))
    values = _evaluated(maps, zoom)
    weights = _both_axes(_transforms(zoom).kernel, kernel).reshape(-1, inputs, outputs)
    products = values.reshape(len(weights), -1, inputs) @ weights
    tiles = _interpolated(products.reshape(*values.shape[:-1], outputs), zoom)
    return tiles[:, : zoom * height, : zoom * width]


@functools.cache
def _transforms(zoom: int) -> _Transforms:
    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])

    repeats = np.eye(TILE // zoom + 2)[(np.arange(TILE + 2) + zoom - 1) // zoom]
    inputs = (np.linalg.inv(powers(TILE + 2)).T @ repeats).round(12)
    used = inputs.any(axis=1)  # Repeated pixels cancel at −1, which leaves 25 products.
    return _Transforms(inputs[used], powers(3)[used], powers(TILE).T[:, used])


def _both_axes(matrix: np.ndarray, values: Array) -> Array:
    """On the first two, as one product."""
    both = jnp.asarray(np.kron(matrix, matrix), values.dtype)
    return (both @ values.reshape(both.shape[1], -1)).reshape(-1, len(matrix), *values.shape[2:])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _evaluated(maps: Array, zoom: int) -> Float[Array, "point point batch row column channel"]:
    """Of each tile and its border. The barriers keep XLA from redoing one axis for the other."""
    matrix, step = _transforms(zoom).inputs, TILE // zoom
    values = jnp.pad(maps, ((0, 0), (1, step - 1), (1, step - 1), (0, 0)))
    for axis in (2, 2):  # The columns; then the rows, which the new axis has moved on by one.
        values = jax.lax.optimization_barrier(values)
        split = values.reshape(*values.shape[:axis], -1, step, *values.shape[axis + 1 :])
        tiles = split.shape[axis] - 1
        taps = [split[:, :, i // step : i // step + tiles, i % step] for i in range(step + 2)]
        values = jnp.stack([_combined(row, taps) for row in matrix])
    return jax.lax.optimization_barrier(values)


def _evaluated_backward(zoom: int, _: None, gradient: Array) -> tuple[Array]:
    """Each tile's border goes to its neighbours. Autodiff would pad and add once for each tap."""
    matrix, step = _transforms(zoom).inputs, TILE // zoom
    for _axis in range(2):
        gradient = jax.lax.optimization_barrier(gradient)
        taps = [_combined(column, list(gradient)) for column in matrix.T]
        rest = [(0, 0, 0)] * (taps[0].ndim - 3)
        for own, border, shift in ((1, step + 1, 1), (step, 0, -1)):
            padding = [(0, 0, 0), (0, 0, 0), (shift, -shift, 0), *rest]
            taps[own] += jax.lax.pad(taps[border], jnp.zeros((), gradient.dtype), padding)
        gradient = jax.lax.collapse(jnp.stack(taps[1:-1], axis=3), 2, 4)
    return (jax.lax.optimization_barrier(gradient),)


_evaluated.defvjp(lambda maps, zoom: (_evaluated(maps, zoom), None), _evaluated_backward)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _interpolated(products: Array, zoom: int) -> Float[Array, "batch height width channel"]:
    """Value by value. A product rounds its last columns otherwise, which fails the row check."""
    for _axis in range(2):
        terms = list(jax.lax.optimization_barrier(products))
        pixels = [_combined(row, terms) for row in _transforms(zoom).outputs]
        products = jax.lax.collapse(jnp.stack(pixels, axis=3), 2, 4)
    return jax.lax.optimization_barrier(products)


@_interpolated.defjvp
def _interpolated_by_products(zoom: int, primal: tuple, tangent: tuple) -> tuple[Array, Array]:
    """No gradient of a convolution sees sensitive rows, and products compile much faster."""

    def interpolated(products: Array) -> Array:
        batch, rows, columns, channels = products.shape[2:]
        tiles = _both_axes(_transforms(zoom).outputs, products).transpose(2, 3, 0, 4, 1, 5)
        return tiles.reshape(batch, TILE * rows, TILE * columns, channels)

    return interpolated(*primal), interpolated(*tangent)


def _combined(factors: np.ndarray, terms: Sequence[Array]) -> Array:
    scaled = [float(factor) * term for factor, term in zip(factors, terms, strict=True) if factor]
    return functools.reduce(jnp.add, scaled)
