"""The clipped-sum mechanism: one call clips, sums and adds noise."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.clipping import Factors, bounded, total

# Each example's class, or −1 for one that adds nothing, and its contribution to every query.
Chunk = tuple[Int[np.ndarray, "batch"], Mapping[str, Factors]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Query:
    """A sum to release. All of it must be public or follow from earlier noised outputs."""

    share: float  # Of the whole budget's ρ.
    shape: tuple[int, ...]  # Of one contribution.
    clip: float = 1.0
    fill: bool = False  # Whether small contributions are scaled up to the clip.
    classes: int | None = None  # One sum for each class, or with None, one for all.

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.shape if self.classes is None else (self.classes, *self.shape)


class Noised(NamedTuple):
    value: np.ndarray
    noise_stddev: float


def noised_sums(
    accountant: Accountant, queries: Mapping[str, Query], chunks: Iterable[Chunk]
) -> dict[str, Noised]:
    """Answers every query in one pass over the data.

    An example adds to one class only, so adding or removing it moves a query's sums by at most
    its clip in L2 norm. That needs each contribution to depend on no other example.
    """
    mechanisms = {
        name: accountant.gaussian(
            name, share=query.share, clip=query.clip, size=math.prod(query.output_shape)
        )
        for name, query in queries.items()
    }
    sums = clipped_sums(queries, chunks)
    return {
        name: Noised(mechanism(sums.pop(name)), mechanism.spend.noise_stddev)
        for name, mechanism in mechanisms.items()
    }


def clipped_sums(queries: Mapping[str, Query], chunks: Iterable[Chunk]) -> dict[str, np.ndarray]:
    """The sums before noise, which are private.

    All in float64: removing one example regroups every later chunk, and float32's rounding
    errors, added over those chunks, would outgrow any fixed margin.
    """
    sums = {name: np.zeros(query.output_shape) for name, query in queries.items()}
    for labels, contributions in chunks:
        for name, query in queries.items():
            left, right = map(np.asarray, contributions[name])
            groups = labels if query.classes is not None else np.minimum(labels, 0)
            by_group = sums[name].reshape(-1, *query.shape)
            for group in np.unique(groups[groups >= 0]):
                rows = groups == group
                factors = Factors(left[rows].astype(np.float64), right[rows].astype(np.float64))
                clipped = bounded(factors, query.clip, fill=query.fill)
                by_group[group] += total(clipped).reshape(query.shape)
    return sums
