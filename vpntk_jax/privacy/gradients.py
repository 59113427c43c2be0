"""The clipped-sum mechanism for gradients: a jitted sum on the device, noise on the host."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.privacy.accountant import GaussianMechanism
from vpntk_jax.privacy.clipping import Factors, bounded, total

# From parameters and a chunk of examples to each one's gradient, and its weight from 0 to 1.
GradientFunction = Callable[[Any, Any], tuple[Factors, Float[Array, "batch"]]]


def noised_gradient_sum(
    mechanism: GaussianMechanism, gradients: GradientFunction, params: Any, chunks: Iterable[Any]
) -> np.ndarray:
    """One use of `mechanism`, on gradients clipped to the norm that it was calibrated for."""
    return mechanism(clipped_gradient_sum(gradients, params, chunks, mechanism.clip))


def clipped_gradient_sum(
    gradients: GradientFunction, params: Any, chunks: Iterable[Any], clip: float
) -> np.ndarray:
    """The sum before noise, which is private. In float64, for the reason in `clipped_sums`."""
    with jax.enable_x64(True):
        sums = (np.asarray(_chunk_sum(gradients, params, chunk, clip)) for chunk in chunks)
        return functools.reduce(np.add, sums)


@functools.partial(jax.jit, static_argnums=0)
def _chunk_sum(gradients: GradientFunction, params: Any, chunk: Any, clip: float) -> Array:
    factors, weights = gradients(params, chunk)
    left, right = bounded(Factors(*(part.astype(jnp.float64) for part in factors)), clip)
    weights = jnp.nan_to_num(weights).clip(0, 1)
    return jnp.asarray(total(Factors(left * weights[:, None, None], right)))
