"""What a classifier said about labelled examples, beside what is true of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from vpntk_jax.classifier import head
from vpntk_jax.classifier.extractor import Source
from vpntk_jax.data.labels.classes import Classes, present

Probabilities = Float[np.ndarray, "example class"]
Truth = Bool[np.ndarray, "example class"]
# Takes a source, and gives a row of NaN for an example that it cannot read.
Predictor = Callable[..., Probabilities]


class Outcomes(NamedTuple):
    classes: Sequence[str]
    truth: Truth
    probabilities: Probabilities
    multi_label: bool
    persons: np.ndarray | None = None
    groups: np.ndarray | None = None
    answers: Truth | None = None  # A classifier's own, at its operating point.
    unfamiliar: Bool[np.ndarray, "example"] | None = None  # Unlike its training data.

    @property
    def decisions(self) -> Truth:
        if self.answers is not None:
            return self.answers
        return np.asarray(head.decisions(self.probabilities, None, self.multi_label))

    def subset(self, rows: np.ndarray) -> "Outcomes":
        columns = {name: x[rows] for name, x in self._asdict().items() if isinstance(x, np.ndarray)}
        return self._replace(**columns)  # type: ignore[arg-type]


def labelled_rows(source: Source, classes: Classes) -> np.ndarray:
    return np.flatnonzero(present(classes.indices(source.labels)))


def truth_of(source: Source, classes: Classes) -> Truth:
    labels = classes.indices(source.labels)
    return labels > 0 if labels.ndim == 2 else labels[:, None] == np.arange(len(classes.names))
