"""Products with frozen kernels in bfloat16, summed in float32: twice as fast, on a CPU that has it.

They move a descriptor by about a hundredth of its length, which the privacy noise drowns. So they
serve for training and fitting. Predictions stay in float32, and so alike on all machines.
"""

import functools
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.runtime import cpu

_HASH = np.uint32(0x9E3779B1)  # 2³² over the golden ratio.


def are_faster() -> bool:
    return cpu.is_tuned() and _has_instructions()


@functools.cache
def _has_instructions() -> bool:
    listing = pathlib.Path("/proc/cpuinfo")
    return listing.exists() and "avx512_bf16" in listing.read_text()


@jax.custom_vjp
def product(inputs: Float[Array, "*batch inner"], kernel: Array, transposed: Array) -> Array:
    """The gradient needs its own copy of the kernel: XLA transposes only in float32."""
    return _product(inputs, kernel)


def rounded(values: Array) -> Array:
    """Up or down by a hash of all of a value's bits, and so without bias. Rounding to the nearest
    would hide a difference in the last bit from the row check, but not from a whole data set."""
    bits = values.astype(jnp.float32).view(jnp.uint32)
    return ((bits + (bits * _HASH >> 16)) >> 16).astype(jnp.uint16).view(jnp.bfloat16)


def _product(inputs: Array, kernel: Array) -> Array:
    rows = rounded(inputs.reshape(-1, len(kernel)))
    outputs = jnp.dot(rows, kernel, precision="default", preferred_element_type=jnp.float32)
    return outputs.reshape(*inputs.shape[:-1], -1)


product.defvjp(
    lambda inputs, kernel, transposed: (_product(inputs, kernel), transposed),
    lambda transposed, gradient: (_product(gradient, transposed), None, None),
)
