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


def _ample(total: float) -> Shares:
    rounds = tuple(total * part for part in (0.06, 0.12, 0.25))
    clustering = Clustering(*(total * part for part in (0.034, 0.006, 0.1)))
    return Shares(rounds, 0.08 * total, 0.27 * total, clustering)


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


class CodeShares(NamedTuple):
    """Of what the codes get. The directions have thousands of values, and so need the most."""

    telling: float = 0.2
    varying: float = 0.27
    centre: float = 0.03
    scale: float = 0.03
    means: float = 0.1
    covariance: float = 0.15
    clustering: Clustering = Clustering(0.04, 0.006, 0.082)


CODES = CodeShares()

DISTANCE = 0.08  # Of each round's part.
COLOUR = 0.15  # On top of the survey's share.
_SURVEY = (0.002, 0.01, 0.04)


def of_survey(tolerable_noise: float) -> float:
    return next((share for share in _SURVEY if share * tolerable_noise**2 > 0.5), _SURVEY[-1])


def of_structure(sizes: Float[np.ndarray, "class"]) -> Shares:
    typical = np.exp(np.log(sizes).mean())
    return next(shares for least, shares in _BY_SIZE.items() if typical >= least)
