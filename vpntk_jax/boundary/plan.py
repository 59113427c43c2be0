"""How a release shares out its budget: one line for each look at the data, in their order.

Only these constants and earlier noised answers set a share. The account refuses whatever would
pass the total, and privacy.json lists what was really spent.
"""

from typing import NamedTuple

import numpy as np

from vpntk_jax.structure.shares import Clustering


class Line(NamedTuple):
    share: float  # Of ρ.
    adds: str  # What one unit adds to the sum, at most.


# A holdout's share comes off first. The survey, the structure (structure/shares.py) and the tones
# follow the counts, with shares that depend on them. Every later line shrinks to pay for them.
RELEASE = {
    "counts": Line(0.01, "1 to its class, or 1/√k to each of k labels, and then 1 to the size"),
    "labeller": Line(0.45, "as for a classifier, whose own plan divides this share"),
    "scales": Line(0.09, "each view's mean and mean square, clipped in the prior's units"),
    # It takes all that is left, in equal parts for the views: more where a line above is not used.
    "embedding": Line(0.45, "a unit vector for each view, to its classes as in the counts"),
}
# In place of the last three, for a painter.
WITH_CODES = {
    "labeller": RELEASE["labeller"]._replace(share=0.3),
    "codes": Line(0.29, "as in CODES"),
    "scales": Line(0.11, "as above, and each texture view's covariance in the image, at norm 1"),
    "embedding": RELEASE["embedding"]._replace(share=0.29),
}

# The most that each takes. None is asked where the user has settled the matter.
SURVEY = {
    "recounts": Line(0.05, "as for the counts, and only where those are small"),
    "side": Line(0.02, "a vote for or against each of two steps up in size: norm 1"),
    "colour": Line(0.02, "how far it is from grey, up to 1"),
    "turns": Line(0.04, "what sets it apart from its own turns, at norm 1, to its classes"),
}
# A look takes the least of these parts of its line that will do. They are few, so that like runs
# make like claims.
_PARTS = (1 / 64, 1 / 16, 1 / 4, 1)


_SMALL_CLASS = 25  # In standard deviations of a count's noise.


def are_small(counts: np.ndarray, whole_noise: float) -> bool:
    """Whether classes are worth counting again. The whole budget would give `whole_noise`."""
    noise = whole_noise / RELEASE["counts"].share ** 0.5
    return bool(np.exp(np.log(counts.clip(min=noise)).mean()) < _SMALL_CLASS * noise)


def share_for(look: str, tolerable_noise: float) -> float:
    """`tolerable_noise` is in units of the noise that the whole budget would put on one sum."""
    shares = [part * SURVEY[look].share for part in _PARTS]
    return next((share for share in shares if share * tolerable_noise**2 > 1), shares[-1])


# Their share of ρ, by the least size of a typical class over the whole budget's noise. Smaller
# classes get none, nor do images with several labels. Only a painter without a layout uses them.
_TONES_BY_SIZE = {3000: 0.01, 1000: 0.04, 200: 0.08}
TONES = {
    "centre": Line(0.03, "its tones, clipped to 2.5"),
    "scale": Line(0.05, "their distances from the centre, clipped to 1.25"),
    "rough": Line(0.12, "its standardised tones, clipped at 1.25 √values, to its class"),
    "scales": Line(0.15, "their distances from its class's mean, clipped at √values, to its class"),
    "correlations": Line(0.08, "x xᵀ for its tones in its class's units, clipped at 1.56 × values"),
    "means": Line(0.2, "as for rough, once those correlations are taken out"),
    "covariances": Line(0.37, "x xᵀ for that less its class's mean, clipped alike, to its class"),
}


def share_of_tones(counts: np.ndarray, whole_noise: float) -> float:
    typical = np.exp(np.log(counts.clip(min=1)).mean()) / whole_noise
    return next((share for least, share in _TONES_BY_SIZE.items() if typical >= least), 0)


# Of the line "codes". The first two have thousands of values, and so need the most.
CODES = {
    "sums": Line(0.36, "its standardised descriptor, of norm 1, to its classes"),
    "varying": Line(0.24, "that, times its direction among 32 random ones: norm 1"),
    "centre": Line(0.02, "its code, clipped to 2"),
    "scale": Line(0.03, "its code's distances from the centre, clipped to 1"),
    "means": Line(0.07, "its standardised code, clipped at 1.25 √values, to its classes"),
    "covariance": Line(0.11, "x xᵀ for that less its class's mean, clipped at `values`"),
}
# The rest, where classes are large enough. Among planes, its rounds' share buys one sum: the code
# less its class's mean, clipped to 1, to its plane.
CODE_CLUSTERING = Clustering(0.028, 0.004, 0.074)
