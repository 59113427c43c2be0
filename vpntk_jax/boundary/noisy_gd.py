"""Runs NoisyGD on sensitive rows. Its pure parts are in `embedding/descent.py`."""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import numpy as np
import optax

from vpntk_jax.classifier.descent import Weights, as_bytes, gradient_factors, init, step
from vpntk_jax.classifier.head import Preprocessing
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.privacy.sums import Query, reserve_sums, resident
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress

plain_program = functools.partial(RowProgram, gradient_factors, None)


def prepared_in_place(prepare: Preprocessing, data: Rows) -> Rows:
    """Overwrites bytes with the head's inputs, since they are too many to copy."""
    program, size = RowProgram(as_bytes, prepare), devices.batch_size(1, most=256)
    inputs, levels = data.columns["features"].view(np.int8), np.ones(len(data), np.float32)
    for start, rows in zip(itertools.count(0, size), data.batches(size)):
        *found, _ = jax.device_get(program({"features": rows.columns["features"]}))
        for column, values in zip((inputs, levels), found, strict=True):
            column[start : start + size] = values[: len(data) - start]
    return data.with_columns(features=inputs, levels=levels)


def descend(
    optimiser: optax.GradientTransformation,
    account: Account,
    query: Query,
    batches: Sequence[Rows],
    program: Callable[[Weights], RowProgram] = plain_program,
) -> Weights:
    """Pays for `query.count` steps, takes them, and returns the last weights."""
    answer = reserve_sums(account, {"gradients": query})
    state = init(optimiser, *query.shape)
    for _ in progress(range(query.count), "NoisyGD", query.count):
        noised = answer(batches, program(state.weights))["gradients"].value
        state = step(optimiser, state, noised.astype(np.float32))
    return np.asarray(state.weights)


def resident_batches(data: Rows) -> list[Rows]:
    """An accelerator gets few large batches, which a GPU keeps for all the steps."""
    most = 1024 if jax.default_backend() == "cpu" else 32_768
    row_size = np.prod(data.columns["features"].shape[1:]) // (8 if "levels" in data.columns else 1)
    return resident(data.batches(devices.batch_size(int(row_size), most)))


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
