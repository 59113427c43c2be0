"""The Gaussian mechanism, and the account that every use of it is charged to."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from vpntk_jax.privacy.budget import NEIGHBOURS, Budget
from vpntk_jax.privacy.noise import NoiseSource
from vpntk_jax.privacy.report import Occasion, PrivacyReport, Purpose, Spend
from vpntk_jax.runtime import devices

# Relative allowance for floating-point rounding in the clipped sums (docs/privacy.md).
ROUNDING_MARGIN = 1e-3

_GRID_STEPS = 1 << 36  # To a standard deviation.
_LARGEST_STEP = 2.0**62  # Sum and noise must fit in int64 together.


class GaussianMechanism:
    """Noises sums of `size` values, as often as was paid for. Made by `Account.gaussian`."""

    def __init__(self, spend: Spend, clip: float, size: int, noise: NoiseSource):
        self.spend, self.clip, self._size, self._noise = spend, clip, size, noise
        self._uses_left = spend.count

    def __call__(self, total: np.ndarray) -> np.ndarray:
        """Rounds to the grid and adds integer noise, so no low bit of `total` shows through.

        With several hosts, each passes its own part of the sum, and all get the leader's answer.
        """
        if self._uses_left == 0:
            raise RuntimeError(f"{self.spend.name} was paid for {self.spend.count} times only")
        if total.size != self._size or not np.isfinite(total).all():
            raise RuntimeError(f"{self.spend.name} needs a clipped sum of {self._size} values")
        self._uses_left -= 1
        total = devices.from_every_host(np.asarray(total, np.float64)).sum(axis=0)
        noised = self._noised(total) if devices.is_leader() else np.zeros_like(total)
        return devices.from_every_host(noised)[0]

    def _noised(self, total: np.ndarray) -> np.ndarray:
        step = self.spend.noise_stddev / _GRID_STEPS
        steps = np.rint(total / step).clip(-_LARGEST_STEP, _LARGEST_STEP)
        noise = self._noise.discrete_gaussian(_GRID_STEPS, total.size).reshape(total.shape)
        return (steps.astype(np.int64) + noise) * step


class Account:
    """Shares out a budget that was fixed before any data was read, and lists what it gave."""

    def __init__(
        self,
        budget: Budget,
        noise: NoiseSource | None = None,
        occasion: Callable[[], Occasion | None] = lambda: None,
    ):
        if not isinstance(noise, NoiseSource | None):
            raise TypeError("privacy noise comes from a NoiseSource, never from a seed or a key")
        self.budget, self._occasion = budget, occasion
        self.spends: tuple[Spend, ...] = ()
        self._noise = noise or NoiseSource()
        self._parent: tuple[Account, str, Purpose] | None = None

    def part(self, name: str, purpose: Purpose, share: float) -> "Account":
        """An accountant for `share` of this budget, whose spends are charged here as NAME/..."""
        part = Account(dataclasses.replace(self.budget, rho=share * self.budget.rho), self._noise)
        part._parent = (self, name, purpose)
        return part

    def report(self, class_names_source: Literal["given", "data"]) -> PrivacyReport:
        return PrivacyReport(
            **vars(self.budget),
            private=self._noise.private,
            class_names_source=class_names_source,
            mechanisms=self.spends,
            occasion=self._occasion(),  # Now: a day from before the work would tell its length.
        )

    @property
    def share_left(self) -> float:
        return 1 - math.fsum(spend.rho for spend in self.spends) / self.budget.rho

    def noise_multiplier(self, share: float, count: int = 1) -> float:
        """Noise over the clip, for `count` Gaussians that cost `share` of the budget."""
        return NEIGHBOURS[self.budget.neighbours] * math.sqrt(count / (2 * share * self.budget.rho))

    def gaussian(
        self, name: str, purpose: Purpose, *, share: float, clip: float, size: int, count: int = 1
    ) -> GaussianMechanism:
        """Pays `share` of ρ for `count` sums to which one unit adds at most `clip` in L2 norm."""
        self._require_left(name, share)
        clips = NEIGHBOURS[self.budget.neighbours]
        multiplier = self.noise_multiplier(share, count) / clips
        # Rounding to the grid moves neighbours apart by up to one step in each coordinate.
        grid_share = multiplier * math.sqrt(size) / _GRID_STEPS
        if not (0 < clip < math.inf and grid_share < 0.5):
            raise RuntimeError(f"{name} cannot be calibrated: clip {clip}, noise {multiplier}")
        sensitivity = clips * float(clip) * (1 + ROUNDING_MARGIN) / (1 - grid_share)
        spend = Spend(
            name=name,
            purpose=purpose,
            sensitivity=sensitivity,
            noise_stddev=sensitivity * multiplier,
            count=int(count),
        )
        return GaussianMechanism(self._charge(spend), float(clip), size, self._noise)

    def _charge(self, spend: Spend) -> Spend:
        """Returns the spend under its full name."""
        self._require_left(spend.name, spend.rho / self.budget.rho)
        if self._parent:
            parent, prefix, purpose = self._parent
            name = f"{prefix}/{spend.name}"
            spend = parent._charge(dataclasses.replace(spend, name=name, purpose=purpose))
        self.spends += (spend,)
        return spend

    def _require_left(self, name: str, share: float) -> None:
        if not 0 < share <= self.share_left + 1e-12:
            raise RuntimeError(f"{name} asks for {share} of the budget; {self.share_left} is left")
