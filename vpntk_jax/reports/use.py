"""What a classifier's dossier tells those who put it to use. All figures are noised."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A share, with its 95 % interval."""

    value: float
    low: float
    high: float


class OperatingPoint(NamedTuple):
    positive: str  # The class that is found.
    threshold: float  # On that class's probability.
    target: float  # The sensitivity that was asked for.
    sensitivity: Estimate
    specificity: Estimate | None
    measured_on: str  # Such as "the training data".


class Novelty(NamedTuple):
    """The mark on images that are unlike the training data."""

    marked_share: float | None  # Of images like the training data's, if known.


class Use(NamedTuple):
    operating_point: OperatingPoint | None = None
    novelty: Novelty | None = None
