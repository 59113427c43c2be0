"""NTK features φ(x) = ∇θ f(x) / ‖∇θ f(x)‖: the definition, and the fast path for our network."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from vpntk_jax.privacy.clipping import Factors, as_factors, bounded

NTK_METHODS = ("fast", "autodiff")

# The input that the bias sees. At 1 it would be half of every gradient, and alike for all images.
_BIAS_INPUT = 0.25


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


class SineNetwork(nnx.Module):
    """f(h) = Σ over tokens and units of sin(w·h + b); b is the last column of the weights.

    The activation must be smooth: ReLU's gates would pass no gradient to the image.
    """

    def __init__(self, weights: Float[Array, "unit feature+1"]):
        self.weights = nnx.Param(jnp.asarray(weights))

    def __call__(self, tokens: Float[Array, "token feature"]) -> Float[Array, ""]:
        return jnp.sin(_with_bias_input(tokens) @ self.weights[...].T).sum()


def random_network(
    random: np.random.Generator, features: int, units: int, scale: float
) -> SineNetwork:
    weights = random.normal(0, scale, (units, features))
    biases = random.uniform(0, 2 * np.pi, (units, 1))
    return SineNetwork(jnp.asarray(np.hstack([weights, biases / _BIAS_INPUT]).astype(np.float32)))


def gradient_factors(
    network: SineNetwork, tokens: Float[Array, "batch token feature"], method: str
) -> Factors:
    """Each image's gradient, up to its length. The fast path is Σ cos(W h + b) ⊗ h, unformed."""
    if method == "autodiff":
        return as_factors(ntk_features(SineNetwork.__call__, network, tokens))
    inputs = _with_bias_input(tokens)
    return Factors(jnp.cos(inputs @ network.weights[...].T), inputs)


def _with_bias_input(tokens: Array) -> Array:
    return jnp.concatenate([tokens, jnp.full_like(tokens[..., :1], _BIAS_INPUT)], axis=-1)
