import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import vpntk_jax
from vpntk_jax.embedding.networks import ntk_factors, random_network
from vpntk_jax.privacy.clipping import bounded, total


@pytest.mark.parametrize(
    ("kind", "tokens", "compiled"),
    [
        ("sine", 1, True),
        ("sine", 2, False),
        ("sine", 6, True),
        ("relu", 1, True),
        ("fourier", 1, True),
    ],
)
def test_the_fast_path_equals_the_definition_in_value_and_gradient(kind, tokens, compiled):
    keys = jax.random.split(jax.random.key(0))
    network = random_network(kind, np.random.default_rng(0), features=7, sine_units=5, scale=1.0)
    inputs = jax.random.normal(keys[0], (4, tokens, 7))
    probe = jax.random.normal(keys[1], (network.parameters.size,))

    def outputs(method):
        def score(inputs):
            factors = ntk_factors(network, inputs, method)
            embedding = total(bounded(factors, 1.0, fill=True)).ravel()
            return embedding @ probe, embedding

        function = jax.value_and_grad(score, has_aux=True)
        return (jax.jit(function) if compiled else function)(inputs)

    chex.assert_trees_all_close(outputs("fast"), outputs("autodiff"), atol=2e-5)


def test_the_definition_takes_linen_and_nnx_networks():
    inputs = jax.random.normal(jax.random.key(0), (3, 4))
    # A linear layer's gradient is 1 for its bias and the input for its kernel.
    expected = jnp.hstack([jnp.ones((3, 1)), inputs])
    expected /= jnp.linalg.norm(expected, axis=1, keepdims=True)
    dense, linear = linen.Dense(1), nnx.Linear(4, 1, rngs=nnx.Rngs(0))
    params = dense.init(jax.random.key(1), inputs[0])
    for apply, tree in ((dense.apply, params), (nnx.Linear.__call__, linear)):
        features = vpntk_jax.ntk_features(apply, tree, inputs)
        chex.assert_trees_all_close(features, expected, atol=1e-6)
