"""The JAX contract of every synthesiser."""

import dataclasses
import functools

import chex
import jax
import numpy as np
import optax
import pytest

from vpntk_jax import InputError
from vpntk_jax.core import synthesis
from vpntk_jax.core.synthesis import FitConfig, draw
from vpntk_jax.synthesis import algorithm as loop
from vpntk_jax.synthesis.choice import SYNTHESISERS

KEY = jax.random.key(0)
SHORT = FitConfig(steps=7, images_per_step=8)
RANDOM = dataclasses.replace(SHORT, mapping="random")


@pytest.fixture(scope="module")
def constructors(small_release, generator, scans):
    features = small_release("whole.stage4")
    return {
        "structure": lambda *given: synthesis.refiner_fit(small_release(), *given, SHORT),
        "prompts": lambda *given: synthesis.prompt_fit(small_release(), generator, *given, RANDOM),
        "features": lambda *given: synthesis.feature_fit(features, generator, *given, RANDOM),
        "pool": functools.cache(
            lambda *given: synthesis.pool_fit(small_release(), scans[0][:40], *given, SHORT)
        ),
    }


@pytest.fixture(scope="module", params=["prompts", "features", "pool"])
def algorithm(request, constructors):
    made = constructors[request.param](optax.adamw(1e-2))
    assert made.task.kind == request.param
    return made


def test_a_scan_is_traced_once_passes_the_planned_length_and_lowers_the_loss(algorithm):
    @chex.assert_max_traces(n=1)
    def step(state, key):
        return algorithm.step(key, state)

    chex.clear_trace_counter()
    start = algorithm.init(KEY)
    state, infos = jax.lax.scan(step, start, jax.random.split(KEY, 40))
    chex.assert_trees_all_equal_shapes_and_dtypes(state, start)
    assert (start.step, state.step) == (0, 40)
    assert infos.loss[-10:].mean() < infos.loss[:10].mean()


def test_the_refiner_scans_too(constructors):
    """Abstractly, since it is slow to compile. test_synthesisers.py runs it."""
    refiner = constructors["structure"](optax.adam(1e-2))

    def scanned(key):
        return jax.lax.scan(lambda state, _: refiner.step(key, state), refiner.init(key), length=9)

    state, infos = jax.eval_shape(scanned, KEY)
    chex.assert_trees_all_equal_shapes_and_dtypes(state, jax.eval_shape(refiner.init, KEY))
    chex.assert_shape(infos.loss, (9,))


def test_what_is_stored_loads_whole(algorithm):
    arrays = jax.device_get(synthesis.fitted_of(algorithm, algorithm.init(KEY), np.zeros(0)).arrays)
    again = SYNTHESISERS[algorithm.task.kind].load(arrays).store()
    chex.assert_trees_all_equal(jax.device_get(again), arrays)


def test_draws_fill_the_order_follow_the_key_and_agree_with_their_probabilities(algorithm):
    state = algorithm.init(KEY)
    images, labels = draw(algorithm, state, KEY, count=7)
    chex.assert_shape(images, (7, 512) if algorithm.task.kind == "features" else (7, 32, 32, 3))
    assert np.bincount(labels).tolist() == [4, 3]
    again, probabilities = draw(algorithm, state, KEY, count=7, soft=True)
    chex.assert_trees_all_equal((again, probabilities.argmax(axis=1)), (images, labels))
    assert probabilities.sum(axis=0) == pytest.approx([4, 3], rel=0.02)
    assert (draw(algorithm, state, jax.random.PRNGKey(1), count=7)[0] != images).any()


@pytest.fixture(scope="class")
def pool(request, constructors):
    request.cls.algorithm = constructors["pool"](None)


@pytest.mark.usefixtures("pool")
class TestWithItsOwnOptimiser(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True)
    def test_steps_give_what_a_whole_run_gives(self):
        state, step, losses = (
            self.variant(self.algorithm.init)(KEY),
            self.variant(self.algorithm.step),
            [],
        )
        for _ in range(self.algorithm.steps):
            state, info = step(KEY, state)
            losses.append(info.loss)
        chex.assert_trees_all_close(np.array(losses), self.algorithm.run(KEY)[1], atol=1e-5)


def test_an_accelerators_scans_stop_at_the_planned_step(constructors, monkeypatch):
    algorithm = constructors["pool"](None)
    _, expected = algorithm.run(KEY)
    monkeypatch.setattr(loop, "steps_a_call", lambda _: 3)
    state, losses = algorithm.run(KEY)
    assert state.step == 7
    chex.assert_trees_all_close(losses, expected, atol=1e-5)


def test_the_optimiser_moves_the_prompts_before_kappa_scales_them(small_release, generator):
    config = dataclasses.replace(RANDOM, site="pixel", kappa=4.0)
    algorithm = synthesis.prompt_fit(small_release(), generator, optax.sign_sgd(0.01), config)
    start = algorithm.init(KEY)
    state, _ = algorithm.step(KEY, start)
    assert not start.parameters.latent["pixel"].any()
    assert np.abs(state.parameters.latent["pixel"]).max() == pytest.approx(0.04)


def test_wrong_arguments_are_named(small_release):
    for arguments, cause in [
        (("run/",), "Release.load"),
        ((small_release(), "structure"), "need a generator"),
        ((small_release(), None, 1e-2), "optax"),
    ]:
        with pytest.raises(InputError, match=cause):
            synthesis.prompt_fit(*arguments)
