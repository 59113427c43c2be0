"""Noised scores on held-out sensitive images, paid from the run's own budget."""

import logging
import pathlib
from collections.abc import Callable
from typing import Generic

import jax
import numpy as np

from vpntk_jax.boundary.examples import PrivateData, Source
from vpntk_jax.diagnosis import tallies
from vpntk_jax.errors import InputError
from vpntk_jax.files.holdout import HOLDOUT_FILE, write_holdout
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.sums import Query, reserve_sums
from vpntk_jax.runtime import devices

SHARE = 0.05
_PARTS = {"holdout": 0.25, "holdout/confusion": 0.3, "holdout/ranks": 0.45}
_CHUNK_SIZE = 256

_log = logging.getLogger(__name__)


def holdout_queries(share: float, classes: int, multi_label: bool) -> dict[str, Query]:
    return {
        name: Query(purpose=Purpose.HOLDOUT, share=share * _PARTS[name], shape=shape)
        for name, shape in tallies.shapes(classes, multi_label).items()
    }


class Holdout(Generic[Source]):
    """The right to one look lives in this object: in a file, a copy of it could look again."""

    def __init__(self, data: PrivateData[Source]):
        if jax.process_count() > 1:
            raise InputError("a holdout cannot be scored in a job of several hosts")
        if (data.labels < 0).all():
            raise InputError("no held-out example has one of the data's classes")
        self.data = data
        self._answer: Callable | None = None

    def reserve(self, account: Account) -> None:
        if self.data.unit != (unit := account.budget.unit):
            raise InputError(f"the data is protected per {unit}, but the holdout is read otherwise")
        self.data.checked()
        queries = holdout_queries(SHARE, len(self.data.classes.names), self.data.labels.ndim == 2)
        self._answer = reserve_sums(account, queries)

    def score(
        self, folder: pathlib.Path, model: str, scorer: Callable[[Source], np.ndarray]
    ) -> None:
        """`scorer` gives each row's probabilities from a `RowProgram`, or NaN if unreadable."""
        answer, self._answer = self._answer, None
        if answer is None:
            if not (folder / HOLDOUT_FILE).exists():
                _log.warning("The held-out scores are lost: only the run that spends can take them")
            return
        with devices.above_the_boundary():
            probabilities = scorer(self.data.source)
        rows = self.data.rows(probabilities=probabilities)
        batches = rows.scaled(np.isfinite(probabilities).all(axis=1)).batches(_CHUNK_SIZE)
        scores = tallies.scores(answer(batches, tallies.contributions), self.data.classes.names)
        write_holdout(folder, {"model": model} | scores)
