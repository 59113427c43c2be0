"""Layers on NHWC maps, in the forms that XLA runs fastest on a CPU."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "batch height width channel"]


def convolve(maps: Maps, kernel: Array, stride: int = 1) -> Maps:
    """Convolves with an odd, square HWIO kernel and zero padding of half its size.

    XLA's convolution is up to 25 times slower than a matrix product on tiny maps and for 1×1
    kernels, so those cases are written as products.
    """
    size, pixels = kernel.shape[0], maps.shape[1] * maps.shape[2]
    if size == 1:
        return maps[:, ::stride, ::stride] @ kernel[0, 0]
    if pixels <= 4:
        return _convolve_by_pixel(maps, kernel, stride)
    if pixels <= 16:
        return _convolve_patches(maps, kernel, stride)
    if stride == 1 and jax.default_backend() == "cpu":
        return _convolve_same(maps, kernel)
    return convolve_padded(maps, kernel, stride, size // 2)


def convolve_padded(maps: Maps, kernel: Array, stride: int, padding: int) -> Maps:
    return jax.lax.conv_general_dilated(
        maps,
        kernel,
        (stride, stride),
        [(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


@jax.custom_vjp
def _convolve_same(maps: Maps, kernel: Array) -> Maps:
    """Its kernel's gradient is a matrix product, up to four times faster than XLA's own."""
    return convolve_padded(maps, kernel, 1, kernel.shape[0] // 2)


def _convolve_same_backward(inputs: tuple[Maps, Array], gradient: Maps) -> tuple[Maps, Array]:
    maps, kernel = inputs
    by_kernel = jnp.tensordot(gradient, _patches(maps, kernel.shape[0], 1), ((0, 1, 2),) * 2)
    by_maps = _convolve_same(gradient, kernel[::-1, ::-1].swapaxes(2, 3))
    return by_maps, by_kernel.T.reshape(kernel.shape)


_convolve_same.defvjp(lambda *inputs: (_convolve_same(*inputs), inputs), _convolve_same_backward)


def _convolve_patches(maps: Maps, kernel: Array, stride: int) -> Maps:
    return _patches(maps, kernel.shape[0], stride) @ kernel.reshape(-1, kernel.shape[-1])


def _patches(maps: Maps, size: int, stride: int) -> Maps:
    height, width = maps.shape[1:3]
    margin = (size // 2, size // 2)
    padded = jnp.pad(maps, ((0, 0), margin, margin, (0, 0)))
    taps = [
        padded[:, row : row + height : stride, column : column + width : stride]
        for row, column in np.ndindex(size, size)
    ]
    return jnp.concatenate(taps, axis=-1)


def _convolve_by_pixel(maps: Maps, kernel: Array, stride: int) -> Maps:
    """Skips the taps that see only padding, which on a map this small are most of them."""
    half, (height, width) = kernel.shape[0] // 2, maps.shape[1:3]

    def output_at(y: int, x: int) -> Array:
        return sum(
            maps[:, row, column] @ kernel[row - y + half, column - x + half]
            for row, column in np.ndindex(height, width)
        )  # type: ignore[return-value]

    rows = [[output_at(y, x) for x in range(0, width, stride)] for y in range(0, height, stride)]
    return jnp.stack([jnp.stack(row, axis=1) for row in rows], axis=1)


def named_layer(weights: Mapping[str, Array], name: str, inputs: Array) -> Array:
    """The dense layer or convolution with the weights NAME.kernel and, if it has one, NAME.bias."""
    kernel = weights[f"{name}.kernel"]
    outputs = inputs @ kernel if kernel.ndim == 2 else convolve(inputs, kernel)
    return outputs + weights.get(f"{name}.bias", 0)


def leaky(values: Array) -> Array:
    return jax.nn.leaky_relu(values, 0.2)


def average_pool(maps: Maps, side: int) -> Maps:
    """Averages square maps down to `side` × `side` cells; smaller maps pass unchanged."""
    batch, length, _, channels = maps.shape
    if length <= side:
        return maps
    if length % side == 0:
        cell = length // side
        return maps.reshape(batch, side, cell, side, cell, channels).mean(axis=(2, 4))
    return resize(maps, side)


def resize(maps: Maps, side: int) -> Maps:
    return jax.image.resize(maps, (maps.shape[0], side, side, maps.shape[3]), "bilinear")


def double_bilinear(maps: Maps) -> Maps:
    """As `resize` to twice the side, without its dense matrix products."""
    for axis in (1, 2):
        side = maps.shape[axis]
        first, last = (jax.lax.slice_in_dim(maps, i, i + 1, axis=axis) for i in (0, side - 1))
        padded = jnp.concatenate([first, maps, last], axis) / 4
        halves = [
            0.75 * maps + jax.lax.slice_in_dim(padded, i, i + side, axis=axis) for i in (0, 2)
        ]
        maps = jax.lax.collapse(jnp.stack(halves, axis + 1), axis, axis + 2)
    return maps
