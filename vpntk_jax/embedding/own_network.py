"""A user's Flax module as the random network, whose gradients then come from autodiff."""

from collections.abc import Callable
from typing import Any

import flax.linen
import flax.struct
import jax
import jax.numpy as jnp
from flax import nnx
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from vpntk_jax.errors import InputError

# Each view has its own width, so an NNX module comes as a function of the width and `rngs`.
NetworkSpec = flax.linen.Module | Callable[[int, nnx.Rngs], nnx.Module]


@flax.struct.dataclass
class OwnNetwork:
    """It maps one image's tokens to outputs of any shape, which are summed."""

    weights: Float[Array, "1 parameter"]
    output: Callable[[Array, Array], Array] = flax.struct.field(pytree_node=False)

    @property
    def parameters(self) -> Array:
        return self.weights

    def loaded(self, weights: Array) -> "OwnNetwork":
        if weights.shape != self.weights.shape:
            raise InputError(
                f"the release's network has {weights.size:,} parameters for a view, and this one "
                f"{self.weights.size:,}"
            )
        return OwnNetwork(weights, self.output)


def own_network(spec: NetworkSpec, width: int, seed: int) -> OwnNetwork:
    if isinstance(spec, flax.linen.Module):
        frozen = dict(spec.init(jax.random.key(seed), jnp.zeros((1, width))))
        params = frozen.pop("params", {})

        def apply(params: Any, tokens: Array) -> Any:
            return spec.apply({"params": params, **frozen}, tokens)

    elif callable(spec) and not isinstance(spec, nnx.Module):
        module = spec(width, nnx.Rngs(seed))
        module.eval()
        graph, params, *rest = nnx.split(module, nnx.Param, ...)

        def apply(params: Any, tokens: Array) -> Any:
            return nnx.merge(graph, params, *rest, copy=True)(tokens)  # type: ignore[operator]

    else:
        raise InputError(
            "network must be a Linen module, or a function from a width and `rngs` to an NNX module"
        )
    flat, unravel = ravel_pytree(params)
    if not flat.size:
        raise InputError("the network has no parameters, so it has no gradient to embed")
    return OwnNetwork(flat[None], lambda weights, tokens: apply(unravel(weights[0]), tokens))
