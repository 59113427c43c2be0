"""The small frozen random networks whose gradients are the embedding.

Each is its `output` as a function of the parameters, which defines the embedding, and `factors`,
the same gradient in closed form. Stored releases assume every formula here.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.embedding.ntk import ntk_features
from vpntk_jax.embedding.own_network import OwnNetwork
from vpntk_jax.privacy.clipping import Factors, as_factors

Tokens = Float[Array, "*batch token feature"]

# The input that the bias sees. At 1 it would be half of every gradient, and alike for all images.
_BIAS_INPUT = 0.25
_RELU_UNITS, _RELU_OUTPUTS = 800, 10  # As in DP-NTK (arXiv 2303.01687).
_FOURIER_UNITS = 2000


class SineNetwork(NamedTuple):
    """f(h) = Σ over tokens and units of sin(w·h + b); b is the last column of the weights.

    The activation is smooth, since ReLU's gates pass no gradient to the image.
    """

    weights: Float[Array, "unit feature+1"]

    @property
    def parameters(self) -> Array:
        return self.weights

    def output(self, parameters: Array, tokens: Tokens) -> Array:
        return jnp.sin(_with_bias_input(tokens) @ parameters.T)

    def factors(self, tokens: Tokens) -> Factors:
        inputs = _with_bias_input(tokens)
        return Factors(jnp.cos(inputs @ self.weights.T), inputs)


class ReluNetwork(NamedTuple):
    """One hidden layer. A unit's row holds its input weights, its bias and its output weights."""

    weights: Float[Array, "unit feature+1+output"]

    @property
    def parameters(self) -> Array:
        return self.weights

    def output(self, parameters: Array, tokens: Tokens) -> Array:
        first, second = _two_layers(parameters)
        return jax.nn.relu(_with_bias_input(tokens) @ first.T) @ second

    def factors(self, tokens: Tokens) -> Factors:
        """Two terms for each token, one for each layer."""
        first, second = _two_layers(self.weights)
        inputs = _with_bias_input(tokens)
        hidden, ones = inputs @ first.T, jnp.ones((*inputs.shape[:-1], _RELU_OUTPUTS))
        left = [(hidden > 0) * second.sum(axis=1), jax.nn.relu(hidden)]
        right = [
            jnp.concatenate(pair, axis=-1) for pair in ([inputs, 0 * ones], [0 * inputs, ones])
        ]
        return Factors(jnp.concatenate(left, axis=-2), jnp.concatenate(right, axis=-2))


class FourierNetwork(NamedTuple):
    """f(h) = Σ aⱼ cos(wⱼ·h + bⱼ) with only a as parameters: the random features of DP-MERF."""

    weights: Float[Array, "unit feature+1"]

    @property
    def parameters(self) -> Array:
        return jnp.ones((len(self.weights), 1))

    def output(self, parameters: Array, tokens: Tokens) -> Array:
        return jnp.cos(_with_bias_input(tokens) @ self.weights.T) @ parameters

    def factors(self, tokens: Tokens) -> Factors:
        waves = jnp.cos(_with_bias_input(tokens) @ self.weights.T)
        return Factors(waves, jnp.ones_like(waves[..., :1]))


Network = SineNetwork | ReluNetwork | FourierNetwork | OwnNetwork

NETWORKS: dict[str, type[SineNetwork | ReluNetwork | FourierNetwork]] = {
    "sine": SineNetwork,
    "relu": ReluNetwork,
    "fourier": FourierNetwork,
}


def random_network(
    kind: str, random: np.random.Generator, features: int, sine_units: int, scale: float
) -> Network:
    units = {"sine": sine_units, "relu": _RELU_UNITS, "fourier": _FOURIER_UNITS}[kind]
    columns = [random.normal(0, scale, (units, features))]
    if kind == "relu":  # A bias, and output weights at which both layers weigh about the same.
        columns += [random.normal(size=(units, 1 + _RELU_OUTPUTS))]
    else:
        columns += [random.uniform(0, 2 * np.pi, (units, 1)) / _BIAS_INPUT]
    return NETWORKS[kind](jnp.asarray(np.hstack(columns).astype(np.float32)))


def ntk_factors(network: Network, tokens: Float[Array, "batch token feature"], ntk: str) -> Factors:
    """Each image's gradient, up to its length."""
    if ntk == "autodiff" or isinstance(network, OwnNetwork):
        return as_factors(
            ntk_features(lambda *given: network.output(*given), network.parameters, tokens)
        )
    left, right = factors = network.factors(tokens)
    (count, units), features = left.shape[1:], right.shape[2]
    if count * (units + features) < units * features:
        return factors
    return as_factors((left.mT @ right).reshape(len(tokens), -1))  # Smaller than its factors.


def _two_layers(weights: Array) -> tuple[Array, Array]:
    return weights[:, :-_RELU_OUTPUTS], weights[:, -_RELU_OUTPUTS:]


def _with_bias_input(tokens: Array) -> Array:
    return jnp.concatenate([tokens, jnp.full_like(tokens[..., :1], _BIAS_INPUT)], axis=-1)
