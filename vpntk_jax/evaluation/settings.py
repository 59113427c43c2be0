"""How hard `evaluate` works."""

import dataclasses

from vpntk_jax.errors import InputError, require_integer, require_seed
from vpntk_jax.evaluation.training import ScoringSettings, scoring_settings

_LEAST_SIZE, _USUAL_MOST_SIZE, _MOST_SIZE = 32, 64, 256
_SIZE_STEP = 8  # The scratch network halves its maps three times.
_FINE_TUNING_STEPS = {"fast": 200, "longer": 2000}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoringConfig:
    """The settings of `score_samples`. `vpntk_jax.evaluate` explains each."""

    quality: str = "fast"
    protocol: str = "small"
    steps: int | None = None
    fine_tuning_steps: int | None = None
    size: int | None = None
    probe_images: int = 1000
    backbone: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        scoring_settings(self.protocol, self.quality, self.steps)
        if self.fine_tuning_steps is not None:
            require_integer("fine_tuning_steps", self.fine_tuning_steps, 0, 1_000_000)
        if self.size is not None:
            require_integer("size", self.size, _LEAST_SIZE, _MOST_SIZE)
            if self.size % _SIZE_STEP:
                raise InputError(f"size must be a multiple of {_SIZE_STEP}, not {self.size}")
        require_integer("probe_images", self.probe_images, 0, 20_000)
        require_seed(self.seed)

    @property
    def scratch(self) -> ScoringSettings:
        return scoring_settings(self.protocol, self.quality, self.steps)

    @property
    def is_fast(self) -> bool:
        return (self.protocol, self.quality) == ("small", "fast")

    @property
    def fine_tuning_length(self) -> int:
        """Unless it is given, fewer `steps` shorten it in proportion."""
        if self.fine_tuning_steps is not None:
            return int(self.fine_tuning_steps)
        part = min(
            self.scratch.steps / scoring_settings(self.protocol, self.quality, None).steps, 1
        )
        return max(round(part * _FINE_TUNING_STEPS["fast" if self.is_fast else "longer"]), 1)

    def size_for(self, side: int) -> int:
        """For samples of this side."""
        own = min(max(side // _SIZE_STEP * _SIZE_STEP, _LEAST_SIZE), _USUAL_MOST_SIZE)
        return int(self.size or own)
