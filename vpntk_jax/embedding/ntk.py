"""NTK features φ(x) = ∇θ f(x) / ‖∇θ f(x)‖, by their definition."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from vpntk_jax.privacy.clipping import as_factors, bounded

NTK_METHODS = ("fast", "autodiff")


@functools.partial(jax.jit, static_argnums=0)
def ntk_features(
    apply: Callable[[Any, Array], Array], params: Any, inputs: Float[Array, "batch ..."]
) -> Float[Array, "batch parameter"]:
    """The unit-norm parameter gradient of any network, one row for each input. Not private.

    Args:
      apply: `apply(params, one_input)`; its outputs are summed. For a Linen module this is
        `module.apply`. An NNX module is its own `params`, with `type(module).__call__`.
      params: the pytree to differentiate. Rows follow the order of its leaves.
      inputs: a batch of inputs.

    >>> print(ntk_features(jnp.dot, jnp.ones(2), jnp.array([[3.0, 4.0]])))
    [[0.6 0.8]]
    """
    gradient = jax.grad(lambda params, one_input: apply(params, one_input).sum())
    gradients = jax.vmap(gradient, in_axes=(None, 0))(params, inputs)
    rows = jax.vmap(lambda tree: ravel_pytree(tree)[0])(gradients)
    unit = bounded(as_factors(rows), 1.0, fill=True)
    return jnp.asarray(unit.left * unit.right)[:, 0]
