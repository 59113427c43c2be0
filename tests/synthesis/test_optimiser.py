import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from vpntk_jax.synthesis.optimiser import scale_by_soap


def test_it_solves_a_stiff_problem_that_lies_across_adams_axes():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(12, 12)))[0]
    inputs, wanted = axes * np.logspace(0, -2, 12), random.normal(size=(8, 12))

    def error_left_by(scaling):
        def step(carry, size):
            prompts, state = carry
            gradient = (prompts["mix"] - wanted) @ inputs @ inputs.T
            updates, state = scaling.update({"mix": gradient}, state)
            return ({"mix": prompts["mix"] - size * updates["mix"]}, state), None

        start = {"mix": jnp.zeros((8, 12))}
        (end, _), _ = jax.lax.scan(step, (start, scaling.init(start)), jnp.linspace(0.1, 0, 300))
        return np.mean((end["mix"] - wanted) ** 2)

    assert error_left_by(scale_by_soap()) < error_left_by(optax.scale_by_adam(0, 0.99)) / 4


@pytest.mark.parametrize("shape", [(), (5,), (3, 3, 4, 2), (400, 3), (301, 302)])
def test_a_prompt_of_any_shape_goes_downhill_or_stays_without_a_gradient(shape):
    gradients = {"used": jax.random.normal(jax.random.key(0), shape), "idle": jnp.zeros(shape)}
    scaling = scale_by_soap()
    updates, _ = jax.jit(scaling.update)(gradients, scaling.init(gradients))
    chex.assert_trees_all_equal_shapes(updates, gradients)
    assert jnp.vdot(updates["used"], gradients["used"]) > 0
    assert not updates["idle"].any()
