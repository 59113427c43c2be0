"""The checks before a spend, which cannot be undone. `preview` shows the same ones."""

import collections
import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks.concerns import MOST_LOST, Concern, settle
from vpntk_jax.data.checks.label_fit import label_concerns
from vpntk_jax.data.checks.pixels import pixel_concerns
from vpntk_jax.data.checks.survey import NEARLY_ALL
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.labels.labelling import is_part_heading
from vpntk_jax.data.labels.person_hints import repeats_in_paths, worded_ids
from vpntk_jax.data.labels.persons import Source, is_name, person_columns
from vpntk_jax.data.sources import slices
from vpntk_jax.errors import listed

Persons = Sequence[str] | None

_MANY_FILES = 20
_FEW_PERSONS, _VERY_MANY_FILES = 4, 200  # So few are sites or folders.
_MOST_NAMESAKES = 0.25  # Of the persons.


def before_spending(source: Source, classes: Classes, persons: Persons) -> None:
    """Reads `source` once, stops on what is grave, and warns of the rest."""
    said = source.decoder.said if isinstance(source, ImageSource) else set()
    settle(spending_concerns(source, classes, persons), source.reading, said)


def spending_concerns(source: Source, classes: Classes, persons: Persons) -> list[Concern]:
    found, unreadable = [], 0
    if slices.by_position(split := source.reading.get("split")):
        text = (
            f"the split {split!r} counts rows, so one person more would move others in or out of "
            "it; use percentages, such as train[:80%]"
        )
        found.append(Concern(text, "fatal"))
    if not source.names:  # A host's share may be empty.
        return found
    if isinstance(source, ImageSource):
        found += [*source.concerns(), *pixel_concerns(source, persons)]
        readable = source.decoder.looks(source.rows)["readable"]
        unreadable = sum(
            own is None for own, ok in zip(source.labels, readable, strict=True) if not ok
        )
        found += _unreadable_classes(classes, source, readable)
    found += label_concerns(source, classes, unreadable)
    if persons is not None:
        found += _person_concerns(source, persons)
    return [*found, *_losses_together(found, len(source.names))]


def _unreadable_classes(
    classes: Classes, source: Source, readable: np.ndarray
) -> Iterator[Concern]:
    """A rare class can be lost within the few percent that may be left out."""
    if readable.all() or classes.multi_label or not source.reading.get("skip_unreadable"):
        return
    labels = classes.indices(source.labels)
    for at in np.unique(labels[~readable & (labels >= 0)]):
        if (lost := ~readable[labels == at]).mean() > 0.5:
            text = f"{lost.sum():,} of the {len(lost):,} examples of {classes.names[at]!r}"
            yield Concern(f"{text} are unreadable; mend them", "grave")


def _losses_together(found: Sequence[Concern], total: int) -> Iterator[Concern]:
    losses = [concern for concern in found if concern.lost]
    lost = sum(concern.lost for concern in losses)
    small = all(concern.level == "warning" for concern in losses)
    if small and len(losses) > 1 and lost > MOST_LOST * total:
        causes = ". ".join(concern.text for concern in losses)
        yield Concern(f"{lost:,} examples in all would be left out. {causes}; mend these", "grave")


def _person_concerns(source: Source, persons: Sequence[str]) -> Iterator[Concern]:
    files = source.files or source.names
    by_file = dict(zip(files, persons, strict=True))
    ((_, most),) = collections.Counter(by_file.values()).most_common(1)
    if len(by_file) >= _MANY_FILES and most >= NEARLY_ALL * len(by_file):
        share = "all" if most == len(by_file) else f"{most:,} of"
        yield Concern(
            f"{share} {len(by_file):,} files name the same person, as after some anonymisers, so "
            "the result would be noise; name the persons by another column, or with "
            "--person_pattern",
            "grave",
        )
    elif len(by_file) >= _MANY_FILES and _are_no_persons(source, persons, len(by_file)):
        yield Concern(
            f"{len(by_file):,} files have only {len(set(persons))} persons "
            f"({listed(sorted(set(persons)), 4)}), which look like classes or sites, so the result "
            "would be noise; name the persons by another column or pattern",
            "grave",
        )
    yield from _split_concerns(source, files, persons)


def _are_no_persons(source: Source, persons: Sequence[str], files: int) -> bool:
    named = all(
        str(label).casefold() == who.casefold()
        for label, who in zip(source.labels, persons, strict=True)
    )
    return named or (len(set(persons)) <= _FEW_PERSONS and files >= _VERY_MANY_FILES)


def _split_concerns(
    source: Source, files: Sequence[str], persons: Sequence[str]
) -> Iterator[Concern]:
    count = len(set(persons))
    for heading, cells in person_columns(source).items():
        if is_part_heading(heading) and count < len(
            set(files)
        ):  # Each patient may have a lesion 1.
            continue
        # One id for all is an anonymiser's, and says nothing.
        if len(set(cells) - {None}) > 1 and (split := _split_person(files, cells, persons)):
            namesakes = is_name(heading) and len(set(cells)) >= (1 - _MOST_NAMESAKES) * count
            yield Concern(
                f"by {heading}, {split} are one patient's, but they count as several persons; "
                f"--person_column={shlex.quote(heading)} protects each whole",
                "warning" if namesakes else "grave",
            )
            if not namesakes:
                return
    each_file = list(persons) == list(files)  # As the user has stated, if names repeat.
    if (
        source.files
        and not each_file
        and (split := _split_person(files, worded_ids(files), persons))
    ):
        hint = repeats_in_paths(dict.fromkeys(files), worded_only=True)
        remedy = f"--person_pattern={shlex.quote(hint.pattern)}" if hint else "--person_pattern"
        yield Concern(
            f"by their names, {split} are one patient's, but they count as several persons; "
            f"{remedy} protects each whole",
            "grave",
        )


def _split_person(
    files: Sequence[str], patients: Sequence[str | None], persons: Sequence[str]
) -> str | None:
    """Two files of one of `patients` that `persons` tells apart."""
    first: dict[str, tuple[str, str]] = {}
    for file, patient, person in zip(files, patients, persons, strict=True):
        if patient and (other := first.setdefault(patient, (file, person)))[1] != person:
            return listed([other[0], file])
    return None
