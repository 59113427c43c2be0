"""What a user should be told about a run. All of it follows from noised or public values."""

import math
from collections.abc import Sequence

import numpy as np

from vpntk_jax.errors import listed
from vpntk_jax.presets.quality import steps_before_noise
from vpntk_jax.privacy.report import PrivacyReport

# A loss of 1 is that of an empty embedding.
_HIGH_LOSS, _STILL_FALLING, _FEWEST_STEPS = 0.4, 0.1, 100


def about_spend(
    privacy: PrivacyReport, classes: Sequence[str], counts: np.ndarray | None
) -> list[str]:
    """`counts` may end with one more, of the images that have none of several labels."""
    if counts is None:
        return []
    cautions, smallest = [], privacy.smallest_useful_class
    if small := [name for name, count in zip(classes, counts, strict=False) if count < smallest]:
        cautions.append(
            f"By their noised counts these classes have under {smallest:.0f} {privacy.unit}s, "
            f"too small for this epsilon, and will be learned poorly: {listed(small, 30)}"
        )
    if counts.sum() * privacy.delta > 1:
        cautions.append(
            f"delta = {privacy.delta:g} is above one over the noised size ({counts.sum():.0f}), "
            "which is a weak guarantee; use a smaller --delta for data of this size"
        )
    return cautions


def about_fit(losses: np.ndarray, privacy: PrivacyReport, counts: np.ndarray | None) -> list[str]:
    if not len(losses):
        return []
    smallest = privacy.smallest_useful_class
    allowed = math.inf if counts is None else steps_before_noise(counts, smallest)
    if len(losses) > 2 * allowed:
        return [
            f"These classes are small for this epsilon, so a fit of {len(losses):,} steps may have "
            f"learned the noise. Refitting with --steps={allowed} is free."
        ]
    if len(losses) >= allowed:  # More steps would lower the loss, and the accuracy with it.
        return []
    *_, before, last = (part.mean() for part in np.array_split(losses.repeat(4), 4))
    falling = last > 0 and before - last > _STILL_FALLING  # Below 0, it falls by learning noise.
    if len(losses) < _FEWEST_STEPS or not last <= _HIGH_LOSS or falling:
        return [
            f"The fit did not converge: over the last quarter of its {len(losses):,} steps the "
            f"loss was {last:.2f}, where 0 is a perfect match. Refitting with more --steps is free."
        ]
    return []
