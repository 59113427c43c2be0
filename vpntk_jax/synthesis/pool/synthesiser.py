"""The synthesiser that selects public images."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from vpntk_jax.disk import storage
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.presets.quality import Effort, Quality
from vpntk_jax.synthesis.assignment import labelled
from vpntk_jax.synthesis.pool.selection import Selection, Weighting, draw, weighting
from vpntk_jax.synthesis.protocol import FitState, Gives, Order, Task

_STEPS = 300

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Selected:
    gives: ClassVar[Gives] = "public images"
    summary: ClassVar[str] = "Samples are selected from a pool."

    selection: Selection

    @staticmethod
    def effort(quality: Quality, size: int) -> Effort:
        return dataclasses.replace(quality.prompting, steps=_STEPS, least_steps=_STEPS)

    @staticmethod
    def kernel(task: Task) -> Weighting:
        return weighting(task)

    @classmethod
    def of(cls, kernel: Weighting, state: FitState) -> Self:
        return cls(kernel.selection(state))

    def sample(self, order: Order) -> Iterator[Sample]:
        pixels = order.source.pixels
        labels, rows = np.array(list(draw(self.selection, order.wanted, order.seed))).T
        distinct, places = np.unique(rows, return_inverse=True)
        if len(distinct) < len(rows):
            _log.warning("The pool gives %d distinct images, so they repeat", len(distinct))
        scores = order.scorer(pixels[distinct])[places] if order.scorer else None
        groups, multi_label = len(order.wanted), order.fitted.multi_label
        return labelled((pixels[row] for row in rows), labels, scores, groups, multi_label)

    def store(self) -> dict[str, Any]:
        return storage.in_section("pool", self.selection._asdict())

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(Selection(**storage.section(arrays, "pool")))
