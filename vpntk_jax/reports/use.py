"""What a classifier's dossier tells those who put it to use. All figures are noised."""

from typing import NamedTuple

from vpntk_jax.classifier.novelty import has_limit
from vpntk_jax.classifier.operating_point import OperatingPoint, positive_class
from vpntk_jax.files.classifier import Classifier


class Use(NamedTuple):
    operating_point: OperatingPoint | None
    positive: str | None  # The class that a sensitivity is of.
    marks_unfamiliar: bool
    balanced: bool  # Whether its probabilities are for equally common classes.
    multi_label: bool


def use_of(model: Classifier) -> Use:
    point, usual = model.operating_point, positive_class(model.classes, None, model.multi_label)
    return Use(
        operating_point=point,
        positive=point.positive if point else None if usual is None else model.classes[usual],
        marks_unfamiliar=has_limit(model.head.preprocessing),
        balanced=model.head.balanced,
        multi_label=model.multi_label,
    )
