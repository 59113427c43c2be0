"""What every synthesiser does, and what it is given.

To add one, write a `Synthesiser` and its `Kernel`, and list it in choice.py.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.classifier.labeller import Scorer
from vpntk_jax.files.prompts import Fitted
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.presets.quality import Effort, Quality
from vpntk_jax.synthesis.releases import Releases
from vpntk_jax.synthesis.settings import FitSettings

Gives = Literal["images", "public images", "features"]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """A fit that is yet to be made. All of it is public, or follows from the releases."""

    releases: Releases
    kind: str  # Of synthesiser.
    reason: str  # For which that was chosen.
    settings: FitSettings
    optimiser: optax.GradientTransformation | None  # None for the synthesiser's own.
    source: Any = None  # The generator or the pool, for a synthesiser that has one.
    source_name: str | None = None
    source_digest: str | None = None

    @property
    def identity(self) -> dict[str, Any]:
        """Fits with their own optimiser and the same identity give the same result."""
        return dataclasses.asdict(self.settings) | {
            "synthesiser": self.kind,
            "release": self.releases.checksum,
            "generator": self.source_digest,
        }


class FitState(NamedTuple):
    step: Int[Array, ""]
    parameters: Any
    optimiser: optax.OptState
    memory: Any = None  # Any other arrays that one step leaves for the next.


class FitInfo(NamedTuple):
    loss: Float[Array, ""]  # 0 for a perfect match, and about 1 for none.


class Kernel(Protocol):
    """A pytree of all that a fit keeps frozen, whose two methods are pure."""

    def init(self, key: Array) -> FitState: ...

    def step(self, key: Array, state: FitState) -> tuple[FitState, FitInfo]: ...


class Order(NamedTuple):
    fitted: Fitted
    source: Any
    scorer: Scorer | None
    wanted: Int[np.ndarray, "class"]
    seed: int
    weights: Any  # Where the backbones are found, as in `Release.weights`.


class Sampler(Protocol):
    gives: ClassVar[Gives]
    summary: ClassVar[str]  # For the report: how the samples are made.

    @staticmethod
    def effort(quality: Quality, size: int) -> Effort: ...

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self: ...

    def sample(self, order: Order) -> Iterator[Sample]:
        """The same samples for the same order, and as many of each class as it wants."""
        ...


class Synthesiser(Sampler, Protocol):
    @staticmethod
    def kernel(task: Task) -> Kernel:
        """Does all that cannot be traced."""
        ...

    @classmethod
    def of(cls, kernel: Any, state: FitState) -> Self: ...

    def store(self) -> dict[str, Any]:
        """Named arrays, from which `load` makes an equal synthesiser."""
        ...
