"""Convolutions on NHWC maps: XLA's own, and the forms that it runs faster on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "batch height width channel"]

_FEW_CHANNELS = 16
_CACHED_PIXELS = 1024


def plain(
    maps: Maps, kernel: Array, strides: tuple[int, int], padding: tuple[int, int], groups: int = 1
) -> Maps:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        maps, kernel, strides, [padding] * 2, dimension_numbers=layout, feature_group_count=groups
    )


def plain_depthwise(maps: Maps, kernel: Array) -> Maps:
    return plain(maps, kernel[:, :, None], (1, 1), (len(kernel) // 2,) * 2, maps.shape[-1])


def fastest(maps: Maps, kernel: Array, stride: int) -> Maps:
    """With an odd, square kernel and zero padding of half its size.

    XLA's convolution is up to 25 times slower than a matrix product on tiny maps and for 1×1
    kernels, so those cases are written as products.
    """
    size, pixels, channels = kernel.shape[0], maps.shape[1] * maps.shape[2], maps.shape[3]
    if size == 1:
        return _convolve_patches(maps, kernel, stride)
    if pixels <= 4:
        return _convolve_by_pixel(maps, kernel, stride)
    if channels >= 512 and pixels <= 64:  # The kernel has outgrown the cache.
        return _convolve_patches(maps, kernel, stride)
    if stride == 1 and (pixels > 16 or channels <= 128):
        return _convolve_same(maps, kernel)
    if pixels <= 16:
        return _convolve_patches(maps, kernel, stride)
    return plain(maps, kernel, (stride, stride), (size // 2,) * 2)


@jax.custom_vjp
@jax.jit
def shifted_depthwise(maps: Maps, kernel: Array) -> Maps:
    """XLA's grouped convolution is 10 to 100 times slower than these multiply-adds.

    The barriers keep XLA from redoing the padding for each tap, and the sum for each reader.
    """
    half, (height, width) = len(kernel) // 2, maps.shape[1:3]
    reach = min(half, max(height, width) - 1)  # Taps beyond it see only padding.
    padded = jax.lax.optimization_barrier(jnp.pad(maps, [(0, 0), *[(reach, reach)] * 2, (0, 0)]))
    terms = (
        padded[:, y : y + height, x : x + width] * kernel[half - reach + y, half - reach + x]
        for y, x in np.ndindex(2 * reach + 1, 2 * reach + 1)
    )
    return jax.lax.optimization_barrier(functools.reduce(jnp.add, terms))


def _shifted_depthwise_backward(inputs: tuple[Maps, Array], gradient: Maps) -> tuple[Maps, Array]:
    """Autodiff would pad and add once for each tap."""
    maps, kernel = inputs
    (by_kernel,) = jax.vjp(functools.partial(plain_depthwise, maps), kernel)[1](gradient)
    return shifted_depthwise(gradient, kernel[::-1, ::-1]), by_kernel


shifted_depthwise.defvjp(
    lambda *inputs: (shifted_depthwise(*inputs), inputs), _shifted_depthwise_backward
)


@jax.custom_vjp
def _convolve_same(maps: Maps, kernel: Array) -> Maps:
    """Few channels leave a CPU's vectors half empty, so neighbouring pixels then share a pass."""
    size, _, inputs, outputs = kernel.shape
    group = 1 if inputs > _FEW_CHANNELS else 2 if outputs >= _FEW_CHANNELS else 4
    group = math.gcd(group, maps.shape[2])
    moved = [jnp.pad(kernel, ((0, 0), (i, group - 1 - i), (0, 0), (0, 0))) for i in range(group)]
    grouped = plain(maps, jnp.concatenate(moved, axis=-1), (1, group), (size // 2,) * 2)
    return grouped.reshape(*maps.shape[:3], outputs)


def _convolve_same_backward(inputs: tuple[Maps, Array], gradient: Maps) -> tuple[Maps, Array]:
    """With XLA's own forms, `evaluate` trains its scratch network a third more slowly."""
    maps, kernel = inputs
    by_maps = _convolve_same(gradient, _mirrored(kernel))
    if maps.shape[-1] > gradient.shape[-1]:
        return by_maps, _mirrored(_kernel_gradient(gradient, maps, len(kernel)))
    return by_maps, _kernel_gradient(maps, gradient, len(kernel))


_convolve_same.defvjp(lambda *inputs: (_convolve_same(*inputs), inputs), _convolve_same_backward)


def _mirrored(kernel: Array) -> Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _kernel_gradient(maps: Maps, gradient: Maps, size: int) -> Array:
    """A product of shifted copies, whose making is most of the cost. So each side takes one axis
    of the shifts, unless `maps` is far thinner, and a few images at a time stay in the cache."""
    batch, height, width, inputs = maps.shape
    outputs = gradient.shape[-1]
    thin = size * inputs <= outputs

    def add(total: Array, part: tuple[Maps, ...]) -> tuple[Array, None]:
        # Without the barriers, XLA transposes once for each copy, and picks a slower product.
        left = jnp.stack(
            _shifts(jax.lax.optimization_barrier(part[0].transpose(3, 0, 1, 2)), size, 2)
        )
        right = part[1]
        if thin:
            left = jnp.stack(_shifts(left, size, 4), axis=1)
        else:
            right = jnp.concatenate(_shifts(right, size, 2)[::-1], axis=-1)
        right = right.reshape(-1, right.shape[-1])
        return total + jax.lax.optimization_barrier(left.reshape(-1, len(right))) @ right, None

    most = max(_CACHED_PIXELS // (height * width), 1)
    images = max(count for count in range(1, most + 1) if batch % count == 0)
    parts = tuple(x.reshape(-1, images, *x.shape[1:]) for x in (maps, gradient))
    start = jnp.zeros((size, size, inputs, outputs), gradient.dtype)
    total, _ = jax.lax.scan(add, start.reshape(-1, outputs if thin else size * outputs), parts)
    if thin:
        return total.reshape(start.shape)
    return total.reshape(size, inputs, size, outputs).swapaxes(1, 2)


def _shifts(array: Array, size: int, axis: int) -> list[Array]:
    """What each of a kernel's taps along `axis` sees."""
    padded = jnp.pad(array, [(size // 2 * (each == axis),) * 2 for each in range(array.ndim)])
    return [jax.lax.slice_in_dim(padded, i, i + array.shape[axis], axis=axis) for i in range(size)]


def _convolve_patches(maps: Maps, kernel: Array, stride: int) -> Maps:
    patches = _patches(maps, kernel.shape[0], stride)
    outputs = jax.lax.collapse(patches, 0, 3) @ jax.lax.collapse(kernel, 0, 3)
    return outputs.reshape(*patches.shape[:3], -1)


def _patches(maps: Maps, size: int, stride: int) -> Maps:
    height, width = maps.shape[1:3]
    margin = (size // 2, size // 2)
    padded = jnp.pad(maps, ((0, 0), margin, margin, (0, 0)))
    taps = [
        _every(padded[:, row : row + height, column : column + width], stride)
        for row, column in np.ndindex(size, size)
    ]
    return jnp.concatenate(taps, axis=-1)


def _every(maps: Maps, stride: int) -> Maps:
    """`maps[:, ::stride, ::stride]`, without the gather that indexing makes."""
    return jax.lax.slice_in_dim(jax.lax.slice_in_dim(maps, 0, None, stride, 1), 0, None, stride, 2)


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
