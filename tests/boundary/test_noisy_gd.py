import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from vpntk_jax.boundary import noisy_gd
from vpntk_jax.classifier import descent
from vpntk_jax.classifier.diagnosis import simulator
from vpntk_jax.classifier.diagnosis.bounds import ideal_error, shifted_error
from vpntk_jax.classifier.head import Preprocessing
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
    return clipped_sums({"gradients": query}, [rows], noisy_gd.plain_program(weights))["gradients"]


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
    sigmoids = descent.Sigmoids(random.normal(size=5), random.random(5))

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
    program = RowProgram(descent.gradient_factors, sigmoids, weights)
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
    assert [len(batch) for batch in noisy_gd.resident_batches(rows)] == [2**14] * 2


def test_a_host_without_rows_still_takes_part_in_the_row_check(monkeypatch):
    checks = []
    monkeypatch.setattr(RowProgram, "_check", lambda *given: checks.append(given))
    rows = rows_of(np.zeros(0, np.int32), features=np.zeros((0, 4), np.uint8))
    assert len(noisy_gd.prepared_in_place(Preprocessing(np.zeros(4)), rows)) == 0
    assert len(checks) == 1


@pytest.mark.parametrize("width", [3, 500])
def test_bytes_prepared_in_place_give_the_same_gradient(width):
    random = np.random.default_rng(0)
    features = random.integers(256, size=(300, width), dtype=np.uint8)
    prepare = Preprocessing(np.full(width, 0.8 / width**0.5))
    weights, rows = random.normal(size=(3, width + 1)), rows_of(np.arange(300) % 3)
    exact = gradient_sum(weights, rows.with_columns(features=prepare.apply(features)), 0.5)
    compact = noisy_gd.prepared_in_place(prepare, rows.with_columns(features=features))
    assert np.shares_memory(compact.columns["features"], features)
    assert np.linalg.norm(gradient_sum(weights, compact, 0.5) - exact) < 0.02 * np.linalg.norm(
        exact
    )


def test_a_step_is_pure_and_takes_any_optimiser():
    optimiser = optax.adam(0.1)
    state, noised = descent.init(optimiser, 2, 3), jnp.ones((2, 3))
    chex.clear_trace_counter()
    compiled = jax.jit(chex.assert_max_traces(descent.step, n=1), static_argnums=0)
    stepped = compiled(optimiser, state, noised)
    chex.assert_trees_all_close(stepped, descent.step(optimiser, state, noised))
    chex.assert_trees_all_close(
        compiled(optimiser, stepped, noised).weights, -0.2 * noised, rtol=1e-4
    )


@pytest.mark.parametrize(("classes", "per_class", "error"), [(2, 4, 0.0160), (10, 8, 0.1882)])
def test_the_formula_matches_its_table(classes, per_class, error):
    assert ideal_error(classes, per_class, SIGMA) == pytest.approx(error, abs=5e-5)


@pytest.mark.parametrize("dimension", [16, 256])
def test_ideal_features_meet_the_formula_at_any_dimension(dimension):
    scenario = simulator.Scenario(classes=10, dimension=dimension, per_class=8)
    features, labels = simulator.training_set(scenario, np.random.default_rng(0))
    batches, noise, errors = [rows_of(labels, features=features)], SeededNoise(0), []
    query = Query(purpose=Purpose.TRAINING, share=1, shape=(10, dimension), clip=0.5)
    for _ in range(400):
        account = Account(make_budget(epsilon=1), noise)
        weights = np.asarray(noisy_gd.descend(optax.sgd(1.0), account, query, batches))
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
