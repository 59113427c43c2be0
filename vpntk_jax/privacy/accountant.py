"""The Gaussian mechanism, and the account that every use of it is charged to."""

import dataclasses
import math

import numpy as np

from vpntk_jax.privacy.budget import Budget
from vpntk_jax.privacy.noise import NoiseSource

# Relative allowance for floating-point rounding in the clipped sums (docs/privacy.md).
ROUNDING_MARGIN = 1e-3

_GRID_STEPS = 1 << 36  # To a standard deviation.
_LARGEST_STEP = 2.0**62  # Sum and noise must fit in int64 together.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spend:
    """One entry of privacy.json: `count` Gaussians of the given L2 sensitivity and noise."""

    name: str
    sensitivity: float
    noise_stddev: float
    count: int

    @property
    def rho(self) -> float:
        return self.count * (self.sensitivity / self.noise_stddev) ** 2 / 2


class GaussianMechanism:
    """Noises sums of `size` values, as often as was paid for. Made by `Accountant.gaussian`."""

    def __init__(self, spend: Spend, clip: float, size: int, noise: NoiseSource):
        self.spend, self.clip, self._size, self._noise = spend, clip, size, noise
        self._uses_left = spend.count

    def __call__(self, total: np.ndarray) -> np.ndarray:
        """Rounds to the grid and adds integer noise, so no low bit of `total` shows through."""
        if self._uses_left == 0:
            raise RuntimeError(f"{self.spend.name} was paid for {self.spend.count} times only")
        if total.size != self._size or not np.isfinite(total).all():
            raise RuntimeError(f"{self.spend.name} needs a clipped sum of {self._size} values")
        self._uses_left -= 1
        step = self.spend.noise_stddev / _GRID_STEPS
        steps = np.rint(np.asarray(total, np.float64) / step).clip(-_LARGEST_STEP, _LARGEST_STEP)
        noise = self._noise.discrete_gaussian(_GRID_STEPS, total.size).reshape(total.shape)
        return (steps.astype(np.int64) + noise) * step


class Accountant:
    """Shares out a budget that was fixed before any data was read, and lists what it gave."""

    def __init__(self, budget: Budget, noise: NoiseSource | None = None):
        if not isinstance(noise, NoiseSource | None):
            raise TypeError("privacy noise comes from a NoiseSource, never from a seed or a key")
        self.budget = budget
        self.spends: tuple[Spend, ...] = ()
        self._noise = noise or NoiseSource()

    @property
    def private(self) -> bool:
        return self._noise.private

    @property
    def share_left(self) -> float:
        return 1 - math.fsum(spend.rho for spend in self.spends) / self.budget.rho

    def noise_multiplier(self, share: float, count: int = 1) -> float:
        """Noise over sensitivity, for `count` Gaussians that cost `share` of the budget."""
        return math.sqrt(count / (2 * share * self.budget.rho))

    def gaussian(
        self, name: str, *, share: float, clip: float, size: int, count: int = 1
    ) -> GaussianMechanism:
        """Pays `share` of ρ for `count` sums to which one image adds at most `clip` in L2 norm."""
        if not 0 < share <= self.share_left + 1e-12:
            raise RuntimeError(f"{name} asks for {share} of the budget; {self.share_left} is left")
        multiplier = self.noise_multiplier(share, count)
        # Rounding to the grid moves neighbours apart by up to one step in each coordinate.
        grid_share = multiplier * math.sqrt(size) / _GRID_STEPS
        if not (0 < clip < math.inf and grid_share < 0.5):
            raise RuntimeError(f"{name} cannot be calibrated: clip {clip}, noise {multiplier}")
        sensitivity = float(clip) * (1 + ROUNDING_MARGIN) / (1 - grid_share)
        spend = Spend(
            name=name,
            sensitivity=sensitivity,
            noise_stddev=sensitivity * multiplier,
            count=int(count),
        )
        self.spends += (spend,)
        return GaussianMechanism(spend, float(clip), size, self._noise)
