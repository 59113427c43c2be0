"""Products with frozen kernels in bfloat16, summed in float32: twice as fast, on a CPU that has it.

They move a descriptor by about a hundredth of its length, which the privacy noise drowns. So they
serve for training and fitting. Predictions stay in float32, and so alike on all machines.
"""

import functools
import pathlib

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from vpntk_jax.runtime import cpu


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


def _product(inputs: Array, kernel: Array) -> Array:
    rows = inputs.reshape(-1, len(kernel)).astype(jnp.float32)
    # Rounded by its bits, which is several times faster than XLA's conversion.
    rows = ((rows.view(jnp.uint32) + 0x8000) >> 16).astype(jnp.uint16).view(jnp.bfloat16)
    outputs = jnp.dot(rows, kernel, precision="default", preferred_element_type=jnp.float32)
    return outputs.reshape(*inputs.shape[:-1], -1)


product.defvjp(
    lambda inputs, kernel, transposed: (_product(inputs, kernel), transposed),
    lambda transposed, gradient: (_product(gradient, transposed), None, None),
)
