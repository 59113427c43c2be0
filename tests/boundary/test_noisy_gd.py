import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from experiments import simulator
from vpntk_jax.boundary.classifier import noisy_gd
from vpntk_jax.classifier import descent
from vpntk_jax.classifier.diagnosis.bounds import ideal_error, shifted_error
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.privacy.sums import Query, clipped_sums

SIGMA = 3.730632


def gradient_sum(weights, rows, clip):
    query = Query(purpose=Purpose.TRAINING, share=1, shape=weights.shape, clip=clip)
    program = RowProgram(descent.gradient_factors, None, plain_loss(len(weights)), weights)
    return clipped_sums({"gradients": query}, [rows], program)["gradients"]


def plain_loss(classes):
    return descent.Loss(np.zeros(classes))


def test_the_closed_form_equals_clipped_vmap_grad():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(1500, 6)).astype("f"), random.integers(-1, 3, 1500)
    weights, class_weights = jnp.array(random.normal(size=(3, 6))), np.array([1, 0.5, 0.1])

    def loss(weights, feature, label):
        return optax.softmax_cross_entropy_with_integer_labels(weights @ feature, label)

    kept = labels >= 0
    each = jax.vmap(jax.grad(loss), (None, 0, 0))(weights, features[kept], labels[kept])
    scale = class_weights[labels[kept]] / jnp.maximum(1, jnp.linalg.norm(each, axis=(1, 2)) / 0.8)
    rows = rows_of(labels, features=features).scaled(class_weights[labels])
    found = gradient_sum(weights, rows, 0.8)
    chex.assert_trees_all_close(found, np.einsum("b,bkp->kp", scale, each), atol=1e-3)


def test_a_persons_mean_gradient_for_all_labels_is_clipped_once():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(40, 6)).astype("f"), random.integers(2, size=(40, 5))
    persons, weights = random.permutation(40) % 12, random.normal(size=(5, 6)).astype("f")
    sigmoids = descent.Loss(random.normal(size=5), random.random(5))

    def loss(weights, own):
        logits = features @ weights.T + sigmoids.offsets
        each = optax.sigmoid_binary_cross_entropy(logits, labels) @ sigmoids.scales
        return each @ own / own.sum()

    members = (persons == np.arange(12)[:, None]).astype("f")
    each = np.asarray(jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(weights, members))
    scale = 1 / np.maximum(1, np.linalg.norm(each, axis=(1, 2)) / 0.9)
    assert scale.min() < scale.max() == 1
    rows = noisy_gd.bundled(rows_of(labels, list(map(str, persons)), features=features), 4)
    query = Query(purpose=Purpose.TRAINING, share=1, shape=weights.shape, clip=0.9)
    program = RowProgram(descent.gradient_factors, None, sigmoids, weights)
    found = clipped_sums({"gradients": query}, [rows], program, "person")["gradients"]
    chex.assert_trees_all_close(found, np.einsum("b,bkp->kp", scale, each), atol=1e-4)


def test_a_person_with_many_images_fills_several_bundles():
    persons = [*"abababa", "c"]
    rows = rows_of(np.array([0] * 7 + [-1]), persons, features=np.arange(1, 9)[:, None])
    bundles = noisy_gd.bundled(rows, 3)
    assert bundles.columns["features"][..., 0].tolist() == [[1, 3, 5], [7, 0, 0], [2, 4, 6]]
    assert bundles.weights.tolist() == pytest.approx([3 / 4, 1 / 4, 1])
    assert bundles.columns["parts"][1].tolist() == [1, 0, 0]


def test_an_accelerator_gets_few_batches(monkeypatch):
    rows = rows_of(np.zeros(20_000, int), features=np.zeros((20_000, 385), np.float16))
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert [len(batch) for batch in noisy_gd.step_batches(rows)] == [2**14] * 2


def test_a_host_without_rows_still_takes_part_in_the_row_check(monkeypatch):
    checks = []
    monkeypatch.setattr(RowProgram, "_check", lambda *given: checks.append(given))
    rows = rows_of(np.zeros(0, np.int32), features=np.zeros((0, 4), np.uint8))
    assert len(noisy_gd.prepared(Preprocessing(np.zeros(4)), rows)) == 0
    assert len(checks) == 1


def test_all_steps_share_one_program_and_one_full_check(monkeypatch):
    chex.clear_trace_counter()
    checks, check = [], RowProgram._check
    monkeypatch.setattr(RowProgram, "_check", lambda *given: checks.append(check(*given)))
    once = chex.assert_max_traces(descent.gradient_factors, n=1)
    monkeypatch.setattr(descent, "gradient_factors", once)
    labels = np.arange(3000) % 3
    rows = rows_of(labels, features=np.eye(3, dtype=np.float32)[labels])
    query = Query(purpose=Purpose.TRAINING, share=1, shape=(3, 3), clip=0.5, count=5)
    account = Account(make_budget(epsilon=1))
    weights = noisy_gd.descend(optax.adam(0.1), account, query, rows, 3000, plain_loss(3))
    assert weights.argmax(axis=1).tolist() == [0, 1, 2]
    assert len(checks) == 1


class TestStep(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_it_is_pure_and_keeps_its_tree_with_any_optimiser(self):
        for optimiser in (optax.sgd(0.1), optax.adam(0.1), optax.adamw(0.1), optax.lion(0.1)):
            state, gradient = descent.init(optimiser, 2, 3), jnp.ones((2, 3))
            step = self.variant(functools.partial(descent.step, optimiser))
            stepped = step(state, gradient)
            chex.assert_trees_all_equal(stepped, step(state, gradient))
            chex.assert_trees_all_equal_shapes_and_dtypes(state, stepped)
            assert (stepped.weights < 0).all()
            assert not state.weights.any()


@pytest.mark.parametrize(("classes", "per_class", "error"), [(2, 4, 0.0160), (10, 8, 0.1882)])
def test_the_formula_matches_its_table(classes, per_class, error):
    assert ideal_error(classes, per_class, SIGMA) == pytest.approx(error, abs=5e-5)


@pytest.mark.parametrize("dimension", [16, 256])
def test_ideal_features_meet_the_formula_at_any_dimension(dimension, monkeypatch):
    monkeypatch.setattr(noisy_gd, "batch_size", lambda _: 128)
    scenario = simulator.Scenario(classes=10, dimension=dimension, per_class=8)
    features, labels = simulator.training_set(scenario, np.random.default_rng(0))
    rows, noise, errors = rows_of(labels, features=features), SeededNoise(0), []
    query = Query(purpose=Purpose.TRAINING, share=1, shape=(10, dimension), clip=0.5)
    for _ in range(400):
        account = Account(make_budget(epsilon=1), noise)
        weights = np.asarray(
            noisy_gd.descend(optax.sgd(1.0), account, query, rows, 1, plain_loss(10))
        )
        errors.append(simulator.head_error(scenario, weights, features, labels))
    assert np.mean(errors) == pytest.approx(0.1882, abs=0.02)


@pytest.mark.parametrize(("sigma", "per_class"), [(SIGMA, 60), (0.0, 1)])
def test_the_formula_for_random_shifts_holds_in_simulation(sigma, per_class):
    scenario = simulator.Scenario(classes=2, dimension=1000, per_class=per_class, beta=0.2)
    random, errors, tested = np.random.default_rng(0), [], np.arange(100) % 2
    for _ in range(150):
        features, labels = simulator.training_set(scenario, random)
        total = gradient_sum(jnp.zeros((2, 1000)), rows_of(labels, features=features), 0.5)
        weights = -total + 0.5 * sigma * random.normal(size=total.shape)
        features = simulator.features_of(scenario, tested, random)
        errors.append(simulator.head_error(scenario, weights, features, tested))
    expected = shifted_error(2, per_class, sigma, beta=0.2, dimension=1000)
    assert 0.1 < expected < 0.4
    assert np.mean(errors) == pytest.approx(expected, abs=0.015)
