"""What a classifier's dossier tells those who put it to use. All figures are noised."""

from typing import Any, NamedTuple


class Use(NamedTuple):
    operating_point: Any = None
    marks_unfamiliar: bool = False
    balanced: bool = False  # Whether its probabilities are for equally common classes.
    multi_label: bool = False
