"""Runs NoisyGD on sensitive rows. Its pure parts are in `classifier/descent.py`."""

from collections.abc import Iterable

import jax
import numpy as np
import optax

from vpntk_jax.classifier import descent
from vpntk_jax.classifier.preprocessing import Preprocessing, compiled_inputs
from vpntk_jax.embedding.passes import gathered
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.row_check import RowProgram, SteppedProgram, witnessed
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Query, reserve_sums, resident
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress

_FEWEST_ROWS = 8  # Of a batch, since two are witnesses.


def descend(
    optimiser: optax.GradientTransformation,
    account: Account,
    query: Query,
    data: Rows,
    size: float,
    loss: descent.Loss,
    prepare: Preprocessing | None = None,
) -> np.ndarray:
    """Pays for `query.count` steps, takes them, and returns the last weights. `size` is noised."""
    answer = reserve_sums(account, {"gradients": query})
    program = SteppedProgram(descent.gradient_factors, prepare, loss, shape=query.shape)
    # A GPU keeps the batches for all steps. A CPU makes each afresh, and so holds no second copy.
    kept = resident(step_batches(data)) if devices.sums_on_device() else None
    state = descent.init(optimiser, *query.shape)
    for _ in progress(range(query.count), "NoisyGD", query.count):
        total = answer(kept or step_batches(data), program.at(state.weights))["gradients"].value
        state = descent.step(optimiser, state, (total / size).astype(np.float32))
    return np.array(state.weights, np.float32)


def step_batches(data: Rows) -> Iterable[Rows]:
    return witnessed(data, batch_size(data.columns["features"]))


def batch_size(features: np.ndarray) -> int:
    """An accelerator gets few large batches."""
    most = 1024 if jax.default_backend() == "cpu" else 32_768
    size = devices.batch_size(int(np.prod(features.shape[1:])), most)
    return max(size, _FEWEST_ROWS * jax.local_device_count())


def prepared(prepare: Preprocessing, data: Rows) -> Rows:
    """With the head's inputs in place of the features."""
    program, size = RowProgram(_inputs, prepare), batch_size(data.columns["features"])
    return gathered((rows.through(program, "features") for rows in data.batches(size)), len(data))


def _inputs(prepare: Preprocessing, batch: Columns) -> Columns:
    return {"features": compiled_inputs(prepare, batch["features"])}


def bundled(data: Rows, most: int) -> Rows:
    """Joins up to `most` images of one person in a row, whose weight is the sum of theirs.

    The clip then acts on their mean gradient, which is shorter than each image's own, so more
    signal passes it. A person's bundles depend on that person's rows alone, and on their order.
    """
    used = np.flatnonzero(data.weights > 0)
    order = used[np.argsort(data.units[used], kind="stable")]
    units = data.units[order]
    places = (np.arange(len(units)) - np.searchsorted(units, units)) % most
    bundles, units = np.cumsum(places == 0) - 1, units[places == 0]

    def spread(column: np.ndarray) -> np.ndarray:
        result = np.zeros((len(units), most, *column.shape[1:]), column.dtype)
        result[bundles, places] = column[order]
        return result

    columns, parts = {name: spread(x) for name, x in data.columns.items()}, spread(data.weights)
    weights = parts.sum(axis=1)
    return Rows(data.unit, units, weights, columns | {"parts": parts / weights[:, None]})
