"""The synthesiser that selects public images."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from vpntk_jax.disk import storage
from vpntk_jax.synthesis.assignment import per_sample
from vpntk_jax.synthesis.pool.selection import Selection, draw, select
from vpntk_jax.synthesis.protocol import Losses, Order, Task
from vpntk_jax.synthesis.sampling import Sample

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Selected:
    gives: ClassVar[Literal["images", "public images", "features"]] = "public images"

    selection: Selection

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, Losses]:
        return cls(select(task.source, task.scorer, task.embedder, task.targets)), np.zeros(0)

    def sample(self, order: Order) -> Iterator[Sample]:
        pixels = order.source.pixels
        labels, rows = np.array(list(draw(self.selection, order.wanted, order.seed))).T
        distinct, places = np.unique(rows, return_inverse=True)
        if len(distinct) < len(rows):
            _log.warning("The pool gives %d distinct images, so they repeat", len(distinct))
        chances = np.eye(len(order.wanted))[labels]
        if order.scorer:
            chances = np.exp(order.scorer(pixels[distinct]))[places]
        chances, findings = per_sample(chances, order.fitted.multi_label)
        return map(Sample, labels.tolist(), (pixels[row] for row in rows), chances, findings)

    def store(self) -> dict[str, Any]:
        return storage.in_section("pool", self.selection._asdict())

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(Selection(**storage.section(arrays, "pool")))
