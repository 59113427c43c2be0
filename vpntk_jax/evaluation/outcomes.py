"""What a classifier said about labelled examples, beside what is true of them."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from vpntk_jax.classifier.extractor import Source
from vpntk_jax.data.labels.classes import Classes, classes_of, distinct, is_no_finding, present
from vpntk_jax.data.labels.labelling import matches
from vpntk_jax.errors import InputError, listed

Probabilities = Float[np.ndarray, "example class"]
Truth = Bool[np.ndarray, "example class"]
# Takes a source, and gives a row of NaN for an example that it cannot read.
Predictor = Callable[..., Probabilities]

_log = logging.getLogger(__name__)


class Outcomes(NamedTuple):
    classes: Sequence[str]
    truth: Truth
    probabilities: Probabilities
    multi_label: bool
    persons: np.ndarray | None = None

    @property
    def decisions(self) -> Truth:
        if self.multi_label:
            return self.probabilities > 0.5
        return self.probabilities.argmax(axis=1)[:, None] == np.arange(len(self.classes))


def labelled_rows(source: Source, classes: Classes) -> np.ndarray:
    return np.flatnonzero(present(classes.indices(source.labels)))


def truth_of(source: Source, classes: Classes) -> Truth:
    labels = classes.indices(source.labels)
    return labels > 0 if labels.ndim == 2 else labels[:, None] == np.arange(len(classes.names))


def outcomes_of(
    scorer: Predictor, source: Source, classes: Classes, persons: Sequence[str] | None
) -> Outcomes:
    """Of the examples that have a label and can be read."""
    rows = labelled_rows(source, classes)
    probabilities = scorer(source.subset(rows))
    read = ~np.isnan(probabilities).any(axis=1)
    if not read.any():
        raise InputError("no labelled example of the real data could be read")
    return Outcomes(
        classes.names,
        truth_of(source, classes)[rows[read]],
        probabilities[read].astype(np.float64),
        classes.multi_label,
        None if persons is None else np.asarray(persons)[rows[read]],
    )


def persons_in(real: Source, column: str | None, pattern: str | None) -> list[str] | None:
    """As the flags name them, or else as DICOM tags or the files of slices tell them."""
    if column and pattern:
        raise InputError("give either person_column or person_pattern, and not both")
    files = real.files or real.names
    named = matches(files, pattern, "person_pattern") if pattern else real.persons
    named = named or ([None] * len(files) if column else real.patients or files)
    unknown = [file for file, person in zip(files, named, strict=True) if not person]
    if unknown and (column or pattern):
        raise InputError(f"these examples name no person: {listed(unknown)}")
    persons = [(person or file).strip() for file, person in zip(files, named, strict=True)]
    return persons if column or pattern or len(set(persons)) < len(persons) else None


def require_matching(real: Source, classes: Classes, other: str) -> None:
    """`other` names what `classes` came from. Only a list that was given may leave labels out."""
    ours = f"{other} ({listed(classes.names)})"
    if real.multi_label and not classes.multi_label:
        raise InputError(f"{other} has one label an image, so --multi_label does not apply")
    classes_of(real, classes)
    places = classes.places(distinct(real.labels))
    if not places:
        raise InputError("the real data has no labels")
    unknown = sorted(str(label) for label, place in places.items() if place < 0)
    strict = classes.source == "data" and not classes.multi_label
    if unknown and (strict or len(unknown) == len(places)):
        raise InputError(f"the real data has classes ({listed(unknown)}) that {ours} lacks")
    if left_out := [name for name in unknown if not (classes.multi_label and is_no_finding(name))]:
        _log.warning("Not scoring these labels, which %s lacks: %s", other, listed(left_out))
    if classes.multi_label and (columns := real.reading.get("label_columns") and real.classes):
        read = set(classes.places(columns).values())
        if missing := [name for place, name in enumerate(classes.names) if place not in read]:
            # They would be scored as absent from every image.
            raise InputError(f"--label_columns lacks findings of {other}: {listed(missing)}")
