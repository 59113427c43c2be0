"""What every synthesiser does, and what it is given."""

import dataclasses
import functools
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float, Int

from vpntk_jax.classifier.labeller import Scorer, scorer_of
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.embedding.embedder import Embedder
from vpntk_jax.files.prompts import Fitted
from vpntk_jax.files.release import Release
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.synthesis.loss import Target, targets_of
from vpntk_jax.synthesis.sampling import Sample
from vpntk_jax.synthesis.scoring import nearest_mean_scorer
from vpntk_jax.synthesis.settings import FitSettings

Losses = Float[np.ndarray, "step"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """All of it is public, or follows from the release."""

    release: Release
    source: Any  # The generator or the pool, for a synthesiser that has one.
    prompting: FitSettings
    refining: FitSettings
    weights: PathLike | None
    folder: pathlib.Path  # For checkpoints, which count only for the same `identity`.
    identity: Mapping[str, Any]

    @functools.cached_property
    def embedder(self) -> Embedder:
        backbone = reload_backbone(self.release.backbone, self.weights)
        return Embedder(backbone, self.release.statistics, self.release.networks)

    @functools.cached_property
    def targets(self) -> dict[str, Target]:
        return targets_of(self.release)

    @functools.cached_property
    def scorer(self) -> Scorer:
        if self.release.labeller is None:
            return nearest_mean_scorer(self.embedder, self.targets)
        return scorer_of(self.release.labeller, self.weights)


class Order(NamedTuple):
    fitted: Fitted
    source: Any
    scorer: Scorer | None
    wanted: Int[np.ndarray, "class"]
    seed: int
    weights: PathLike | None


class Synthesiser(Protocol):
    gives: ClassVar[Literal["images", "public images", "features"]]

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, Losses]: ...

    def sample(self, order: Order) -> Iterator[Sample]:
        """The same samples for the same order, and as many of each class as it wants."""
        ...

    def store(self) -> dict[str, Any]:
        """Named arrays, from which `load` makes an equal synthesiser."""
        ...

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self: ...
