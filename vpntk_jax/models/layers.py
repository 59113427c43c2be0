"""Layers on NHWC maps."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.runtime import convolutions, cpu

Maps = Float[Array, "batch height width channel"]

LEAK = 0.2


def convolve(maps: Maps, kernel: Array, stride: int = 1) -> Maps:
    """Convolves with an odd, square HWIO kernel and zero padding of half its size."""
    if _is_tuned(maps):
        return convolutions.fastest(maps, kernel, stride)
    return convolve_padded(maps, kernel, stride, len(kernel) // 2)


def double_and_convolve(maps: Maps, kernel: Array) -> Maps:
    """Repeats each pixel four times, and convolves with a 3×3 kernel."""
    return convolve(maps.repeat(2, axis=1).repeat(2, axis=2), kernel)


def convolve_padded(maps: Maps, kernel: Array, stride: int, padding: int) -> Maps:
    return convolutions.plain(maps, kernel, (stride, stride), (padding, padding))


def convolve_depthwise(maps: Maps, kernel: Float[Array, "size size channel"]) -> Maps:
    """Each channel with its own odd kernel, and zero padding of half its size."""
    form = convolutions.shifted_depthwise if _is_tuned(maps) else convolutions.plain_depthwise
    return form(maps, kernel)


def _is_tuned(maps: Maps) -> bool:
    """An export has no fixed batch, and leaves the choice of form to its runtime."""
    return cpu.is_tuned() and isinstance(maps.shape[0], int)


def standardise(values: Array, epsilon: float) -> Array:
    """A layer norm before its gain and bias."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(axis=-1, keepdims=True) + epsilon)


def gelu(values: Array) -> Array:
    """The exact one, by `erf`, which a CPU computes faster than `jax.nn.gelu`'s `erfc`."""
    return values * (1 + jax.lax.erf(values / 2**0.5)) / 2


def dense(inputs: Array, kernel: Array) -> Array:
    """`inputs @ kernel` as a product of two matrices, which ONNX runtimes all do well."""
    outputs = inputs.reshape(-1, inputs.shape[-1]) @ kernel
    return outputs.reshape(*inputs.shape[:-1], kernel.shape[-1])


def convolution_matrix(kernel: np.ndarray, side: int, stride: int) -> np.ndarray:
    """`convolve` on whole, flattened maps of this side: the fastest form for a frozen kernel
    on maps so small that every output sees every input."""
    half, places = len(kernel) // 2, np.arange(side)
    taps = places[:, None] - places[::stride] + half + side  # By input and output.
    padded = np.pad(kernel, [(side, side)] * 2 + [(0, 0)] * 2)
    blocks = padded[taps[:, None, :, None], taps[None, :, None, :]]
    return blocks.transpose(0, 1, 4, 2, 3, 5).reshape(side * side * kernel.shape[2], -1)


def named_layer(weights: Mapping[str, Array], name: str, inputs: Array) -> Array:
    """The dense layer or convolution with the weights NAME.kernel and, if it has one, NAME.bias."""
    kernel = weights[f"{name}.kernel"]
    outputs = inputs @ kernel if kernel.ndim == 2 else convolve(inputs, kernel)
    return outputs + weights.get(f"{name}.bias", 0)


def leaky(values: Array) -> Array:
    return jax.nn.leaky_relu(values, LEAK)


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
