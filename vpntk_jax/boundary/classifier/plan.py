"""How a classifier shares out its budget: one line for each look at the data, in their order.

Only these constants and earlier noised answers set a share. A labeller follows the same plan
within its own share, without the novelty, the calibration and the threshold.
"""

from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    share: float  # Of ρ. With `enough`, the most that it takes.
    adds: str  # What one unit adds to the sum, at most.
    enough: float | None = None  # The noise on the resulting mean that is not worth reducing.

    def share_for(self, noise: float) -> float:
        """`noise` is what the mean would get from the whole budget."""
        assert self.enough is not None
        return float(np.clip((noise / self.enough) ** 2, _LEAST_SHARE, self.share))

    def noise_after(self, noise: float) -> float:
        return noise / self.share_for(noise) ** 0.5


_LEAST_SHARE = 0.001

# A holdout's share comes off first; see boundary/holdout.py.
CLASSIFIER = {
    "counts": Line(0.02, "1 to its class"),
    "recounts": Line(0.15, "the same, where unequal classes' weights rest on a small count"),
    "findings": Line(0.03, "in place of the counts: its labels and a 1, clipped together"),
    # Before each `mean` whose clip is not known, and before `novelty`.
    "distance": Line(0.01, "the logarithm of its distance over the expected one, within ±2", 0.03),
    # Once, and again if the first has moved the centre far.
    "mean": Line(0.1, "its features less the centre so far, clipped at the usual distance", 0.2),
    "scales": Line(0.1, "where it affords them: its direction's coordinates, made positive", 0.15),
    "second_moment": Line(0.25, "for a private PCA: x xᵀ for a unit vector x"),
    "novelty": Line(0.03, "its log distance and the size of that, within ±0.5 and ±0.25", 0.01),
    "images": Line(0.005, "for each person: their number of images, up to 8"),
    "gradients": Line(1.0, "all that is left, over all steps: a gradient of norm 0.5"),
    "calibration": Line(0.03, "its confidence less its correctness at five temperatures", 0.01),
    "threshold": Line(0.15, "with a sensitivity: its score's bin, as a vector of norm 1.45", 0.01),
}
