"""No hardware and no setting of the user's may weaken a bound."""

import contextlib

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.classifier import descent
from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.embedding import programs
from vpntk_jax.privacy.clipping import Factors
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram, SteppedProgram, witnessed
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.privacy.sums import Grouped, Query, clipped_sums, resident
from vpntk_jax.runtime import devices

pytestmark = pytest.mark.sensitivity

ROWS = 16 * jax.local_device_count()
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(ROWS, 64)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(64, 8)).astype(np.float32)


def gradients(weights, batch):
    part = Factors(jnp.tanh(batch["x"] @ weights)[:, None], batch["x"][:, None])
    return {"all": part, "labelled": part, "grouped": Grouped(part, batch["x"][:, :3] > 0)}


QUERIES = {
    name: Query(purpose=Purpose.TRAINING, share=1, shape=(8, 64), clip=0.5, classes=classes)
    for name, classes in (("all", None), ("labelled", 3), ("grouped", 3))
}


@pytest.fixture(params=[False, True], ids=["on the host", "on the device"])
def sums(request, monkeypatch):
    if request.param and jax.default_backend() == "tpu":
        pytest.skip("a TPU has no float64")
    monkeypatch.setattr(devices, "sums_on_device", lambda: request.param)

    def of(values, labels):
        batches = resident(rows_of(labels, x=values).batches(ROWS))
        return clipped_sums(QUERIES, batches, RowProgram(gradients, WEIGHTS))

    return of


@pytest.mark.parametrize(
    "setting",
    [
        contextlib.nullcontext,
        lambda: jax.default_matmul_precision("BF16_BF16_F32"),
        lambda: jax.default_matmul_precision("bfloat16"),
        lambda: jax.enable_x64(True),
        lambda: jax.numpy_dtype_promotion("strict"),
        lambda: jax.debug_nans(True),
        jax.disable_jit,
    ],
)
def test_one_row_moves_the_sums_by_one_clip_under_any_setting(sums, setting):
    values, labels = np.tile(VALUES, (3, 1)), np.arange(3 * ROWS) % 3
    values[0, :3], values[5] = 1, np.nan
    with setting():
        whole, rest = sums(values, labels), sums(values[1:], labels[1:])
    for name in QUERIES:
        assert np.linalg.norm(whole[name] - rest[name]) == pytest.approx(0.5, abs=1e-9)


def test_a_row_is_shared_out_over_its_groups(sums):
    hot = RANDOM.integers(2, size=(ROWS, 3))
    hot[0], hot[1] = 0, -1
    each = np.einsum("bu,bf->buf", np.tanh(VALUES @ WEIGHTS), VALUES)
    each *= 0.5 / np.linalg.norm(each, axis=(1, 2), keepdims=True)
    shares = hot.clip(0) / np.sqrt(hot.sum(axis=1, keepdims=True).clip(1))
    expected = np.einsum("bg,buf->guf", shares, each)
    chex.assert_trees_all_close(sums(VALUES, hot)["labelled"], expected, atol=5e-3)  # TF32.


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: x - x.mean(axis=0),
        lambda x: x / jnp.abs(x).max(axis=0),
        lambda x: x.at[-1].set(jnp.nextafter(x[-1], 9)),
        lambda x: x + jax.random.normal(jax.random.key(0), x.shape),
    ],
    ids=["batch mean", "batch maximum", "the last row's last bit", "a draw by position"],
)
def test_a_program_that_does_not_treat_rows_alike_is_refused(leak):
    with pytest.raises(InputError, match="row check failed"):
        RowProgram(lambda batch: leak(batch["x"]))({"x": VALUES})


def test_rounding_does_not_hide_a_last_bit():
    def rounded(batch):
        values = batch["x"].at[-1, 0].set(jnp.nextafter(batch["x"][-1, 0], 9))
        return {"x": values.astype(jnp.float16)} | programs.unrounded(values)

    with pytest.raises(InputError, match="row check failed"):
        RowProgram(rounded)({"x": VALUES})


def test_only_the_shape_that_was_checked_runs():
    program = RowProgram(gradients, WEIGHTS)
    program({"x": VALUES})
    with pytest.raises(RuntimeError, match="was checked for"):
        program({"x": np.tile(VALUES, (2, 1))})


def test_an_unchecked_program_cannot_feed_a_mechanism():
    rows = rows_of(np.zeros(ROWS, int), x=VALUES)
    with pytest.raises(RuntimeError, match="must be a RowProgram"):
        clipped_sums(QUERIES, [rows], lambda batch: gradients(WEIGHTS, batch))


def test_a_failed_check_spends_nothing(clusters, tmp_path, monkeypatch):
    honest = descent.gradient_factors

    def by_position(*given):
        left, right = honest(*given)["gradients"]
        return {"gradients": Factors(left.at[0].multiply(1.001), right)}

    monkeypatch.setattr(descent, "gradient_factors", by_position)
    vpntk_jax.budget(ledger=(ledger := tmp_path / "ledger.json"), total_epsilon=1)
    with pytest.raises(InputError, match="row check failed"):
        vpntk_jax.train(
            clusters, epsilon=1, classes=["ant", "bee", "cat"], ledger=ledger, out=tmp_path / "out"
        )
    assert vpntk_jax.budget(ledger=ledger)["spends"] == []
    assert not list((tmp_path / "out").iterdir())


def wrong_at_large_weights(weights, batch):
    results = batch["x"] @ weights
    return results.at[0].multiply(jnp.where(abs(weights).max() > 50, 1.001, 1))


def test_a_fault_that_shows_only_at_later_weights_is_caught_by_the_witnesses():
    program = SteppedProgram(wrong_at_large_weights, shape=WEIGHTS.shape)
    rows = next(witnessed(rows_of(np.zeros(ROWS, int), x=VALUES), ROWS))
    assert rows.weights.tolist() == [0] + [1] * (ROWS - 2) + [0]
    np.testing.assert_allclose(program.at(WEIGHTS)(rows.columns)[1], VALUES[0] @ WEIGHTS, atol=1e-4)
    with pytest.raises(InputError, match="row check failed"):
        program.at(100 * WEIGHTS)(rows.columns)


@pytest.mark.parametrize("input_size", [70, 112, 140, 224])
def test_the_views_pass_in_the_batches_of_any_backbone(input_size):
    """With AVX2, the last row of an odd batch got other bits, so the run was refused."""
    rows = batch_size_for(input_size)
    assert (rows // jax.local_device_count()).bit_count() == 1
    batch = {name: np.ones((rows, 4, 8), np.float16) for name in programs.STAGES}
    batch |= {"pixels": np.zeros((rows, 32, 32, 3), np.uint8), "shifts": np.zeros((rows, 2), int)}
    found = RowProgram(programs.views, None, names=("whole.pixels",))(batch)
    assert found["whole.pixels"].shape == (rows, 1, 32 * 32 * 3)
