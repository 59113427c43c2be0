"""What the structure may spend. Sizes here are noised, and in units of the noise that the whole
budget would put on one sum."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

SHARED_LAYOUT = 0.08  # Below this explained share, only the survey is paid for.

CLUSTER_ROUNDS = 3


class Clustering(NamedTuple):
    centres: float  # For each round of k-means, as are the sizes.
    sizes: float
    covariances: float

    @property
    def total(self) -> float:
        return CLUSTER_ROUNDS * (self.centres + self.sizes) + self.covariances


class Shares(NamedTuple):
    """Of the whole budget. What is not spent goes back to the rest of the release."""

    rounds: tuple[float, ...]
    spreads: float
    components: float
    clustering: Clustering | None = None

    @property
    def total(self) -> float:
        clusters = self.clustering.total if self.clustering else 0
        return sum(self.rounds) + self.spreads + self.components + clusters


class PlaneShares(NamedTuple):
    """In the order of the sums in boundary/planes.py."""

    by_class: float  # All that is spent where one template a class will do.
    mean: float
    moment: float
    rounds: tuple[float, ...]
    centres: float
    by_plane: float
    sizes: float


def _ample(total: float) -> Shares:
    rounds = tuple(total * part for part in (0.06, 0.12, 0.25))
    clustering = Clustering(*(total * part for part in (0.034, 0.006, 0.1)))
    return Shares(rounds, 0.08 * total, 0.27 * total, clustering)


def _for_planes(total: float) -> Shares:
    """Nearly all goes to their many templates."""
    return Shares(tuple(total * part for part in (0.05, 0.1, 0.77)), 0.04 * total, 0.04 * total)


# By the least size of a typical class. There are few, so that like runs make like claims. Large
# classes give a good structure cheaply, and leave more to the labeller; small ones need it all for
# their templates.
_BY_SIZE = {
    2500: _ample(0.12),
    1500: _ample(0.2),
    200: _ample(0.3),
    0: Shares((0.04, 0.07, 0.26), spreads=0.02, components=0.06),
}
MOST = _BY_SIZE[0].total
_MOST_FOR_PLANES = 0.3
# On top of those, by the least size of all classes together. Fewer images cannot be split.
_PLANES_BY_SIZE = {6000: 0.005, 2500: 0.02, 700: 0.06}

DISTANCE, BY_PLANE = 0.08, 0.67  # Of each round's part.
COLOUR = 0.15  # On top of the survey's share.
_SURVEY = (0.002, 0.01, 0.04)


def of_survey(tolerable_noise: float) -> float:
    return next((share for share in _SURVEY if share * tolerable_noise**2 > 0.5), _SURVEY[-1])


def of_structure(sizes: Float[np.ndarray, "class"], has_planes: bool = False) -> Shares:
    typical = np.exp(np.log(sizes).mean())
    shares = next(shares for least, shares in _BY_SIZE.items() if typical >= least)
    return _for_planes(min(shares.total, _MOST_FOR_PLANES)) if has_planes else shares


def of_planes(sizes: Float[np.ndarray, "class"]) -> PlaneShares | None:
    total = next((share for least, share in _PLANES_BY_SIZE.items() if sizes.sum() >= least), 0)
    first = (total * part for part in (0.08, 0.04, 0.3))
    rounds = tuple(total * part for part in (0.03, 0.03, 0.03, 0.05, 0.06))
    last = (total * part for part in (0.16, 0.08, 0.14))
    return PlaneShares(*first, rounds, *last) if total else None  # type: ignore[call-arg, arg-type]
