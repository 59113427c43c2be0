"""Samples the stored runs that hold both a refiner and prompts. No new one is fitted."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from vpntk_jax.files.sample_table import Sample
from vpntk_jax.presets.quality import Effort, Quality
from vpntk_jax.synthesis.prompts.images import Prompted
from vpntk_jax.synthesis.protocol import Gives, Order
from vpntk_jax.synthesis.refiner.synthesiser import Refined


@dataclasses.dataclass(frozen=True)
class Both:
    gives: ClassVar[Gives] = "images"
    summary: ClassVar[str] = (
        "Half of the samples are layouts from the released structure, with detail from a refiner, "
        "and half come from a prompted generator."
    )

    refined: Refined
    prompted: Prompted

    @staticmethod
    def effort(quality: Quality, size: int) -> Effort:
        return Refined.effort(quality, size)

    def sample(self, order: Order) -> Iterator[Sample]:
        """In turns, so that any stretch of the samples shows both."""
        half = order.wanted // 2
        turns = itertools.zip_longest(
            self.refined.sample(order._replace(wanted=order.wanted - half)),
            self.prompted.sample(order._replace(wanted=half)),
        )
        return (sample for turn in turns for sample in turn if sample is not None)

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(Refined.load(arrays), Prompted.load(arrays))
