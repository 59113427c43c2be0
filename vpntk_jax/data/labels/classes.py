"""Class names: the public list, the match from labels to it, and names that are safe as folders."""

import csv
import dataclasses
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

import numpy as np
from jaxtyping import Bool, Int

from vpntk_jax.data.base import Label, Reading
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.labels import class_hints
from vpntk_jax.data.labels.spelling import loose_key, matching_key, near_miss, words_key
from vpntk_jax.data.sources.splits import look_like_splits
from vpntk_jax.errors import InputError, listed

MAX_CLASSES = 1000
UNLABELLED = "unlabelled"  # The one class of images that have no labels.

_MAX_FOLDER_BYTES = 255
_NO_FINDING = ("nofinding", "nofindings")
# Control characters, broken text, line breaks, and overrides of the text's direction.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e]")
# What some file system forbids or hides, and a % that would read as an escape.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f/\\:*?"<>|]|^[.@]|[. ]$|%(?=[0-9a-f]{2})'
    r"|^(?=(?:con|prn|aux|nul|com\d|lpt\d|__macosx|thumbs\.db|desktop\.ini)(?:\.|$)).",
    re.IGNORECASE,
)


class Labelled(Protocol):
    @property
    def labels(self) -> Sequence[Label]: ...
    @property
    def classes(self) -> Sequence[str] | None: ...
    @property
    def classes_typed(self) -> bool: ...
    @property
    def patients(self) -> Sequence[str | None] | None: ...
    @property
    def reading(self) -> Reading: ...


@dataclasses.dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    source: Literal["given", "data"]
    multi_label: bool = False

    @property
    def unlabelled(self) -> bool:
        return self.names == (UNLABELLED,)

    def indices(self, labels: Sequence[Label]) -> Int[np.ndarray, "example *class"]:
        """Each label's place in the list, however it is spelled, or −1 if it is not there.

        With several labels an image, a multi-hot row, which is all −1 where they are unknown.
        """
        if self.unlabelled:
            return np.zeros(len(labels), np.int32)
        place = self.places(distinct(labels))
        if not self.multi_label:
            if any(isinstance(label, tuple) for label in labels):
                raise InputError("these classes are one to an image; leave out --multi_label")
            return np.array([place.get(label, -1) for label in labels], np.int32)  # type: ignore[arg-type]
        hot = np.zeros((len(labels), len(self.names) + 1), np.int32)  # The last is for −1.
        for row, label in enumerate(labels):
            if label is None:
                hot[row] = -1
            else:
                hot[row, [place[finding] for finding in _parts(label)]] = 1
        return np.ascontiguousarray(hot[:, :-1])

    def places(self, found: Iterable[str | int]) -> dict[str | int, int]:
        keys = (matching_key, loose_key, words_key)  # The closest spelling wins.
        indices = [{key(name): at for at, name in enumerate(self.names)} for key in keys]
        numbered = all(map(str.isdigit, self.names))

        def place(label: str | int) -> int:
            if isinstance(label, int) and not numbered:  # The names are those of the columns.
                return label if label < len(self.names) else -1
            fits = (own.get(key(str(label))) for key, own in zip(keys, indices, strict=True))
            return next((at for at in fits if at is not None), -1)

        return {label: place(label) for label in found}


def present(labels: Int[np.ndarray, "example *class"]) -> Bool[np.ndarray, "example"]:
    """Which examples count, with one label each or several."""
    return (labels if labels.ndim == 1 else labels[:, 0]) >= 0


class ClassesNotTyped(InputError):
    """The names would come from the data, and a spend publishes them."""


def typed_classes(
    source: Labelled, given: Sequence[str] | Classes | None = None, unlabelled: bool = False
) -> Classes:
    """The classes of a spend: only a list that the user typed, in their spelling and order.

    That is `given`, or what --label_columns, --task or a feature file's own --classes named. A
    data set's `ClassLabel` list is data. `unlabelled` allows data without labels.
    """
    if given is not None or source.classes_typed or not distinct(source.labels):
        return classes_of(source, given, unlabelled)
    found = _found_names(source.labels, source.classes)
    if concern := splits_concern(found, ()):
        raise ClassesNotTyped(concern.text)
    if not _name_patients(source) and (offer := _as_lists(source, found)):
        raise ClassesNotTyped(offer)
    if not 2 <= len(found) <= MAX_CLASSES and not class_hints.look_like_persons(found):
        raise ClassesNotTyped(
            f"class names are published, so type from 2 to {MAX_CLASSES:,} with --classes; the "
            f"data has {len(found):,} ({listed(found, 3)})"
            + ("; synthesis also takes --unlabelled" if len(found) < 2 else "")
            + "; if they are lists, see --label_separator" * are_lists(found)
        )
    if all(isinstance(part, int) for part in distinct(source.labels)):
        raise ClassesNotTyped(
            f"class names are published, so they must be typed; name the labels' {len(found)} "
            f"columns in order, as with {class_hints.classes_flag(found)}"
        )
    message = class_hints.missing_list(found, name_persons=_name_patients(source))
    raise ClassesNotTyped(message + "; if they are lists, see --label_separator" * are_lists(found))


def classes_to_show(source: Labelled) -> Classes:
    """The data's own labels for a preview, even if there is only one, or too many."""
    multi_label = any(isinstance(label, tuple) for label in source.labels)
    found = _found_names(source.labels, source.classes)
    fit = [name for name in found if _is_printable(name)][:MAX_CLASSES]
    return Classes(tuple(fit) or (UNLABELLED,), "data", multi_label)


def classes_of(
    source: Labelled, given: Sequence[str] | Classes | None = None, unlabelled: bool = False
) -> Classes:
    """The `given` list, or the format's, or the data's. `unlabelled` allows data without labels."""
    bare = set(source.labels) == {None}
    if bare and _asks_for_labels(source.reading):
        raise InputError(
            "the data has no labels: their column is empty, or holds only errors such as #N/A or "
            "formulas that no spreadsheet has calculated"
        )
    if bare and unlabelled and given is None:
        return Classes((UNLABELLED,), "given")
    if isinstance(given, Classes):
        classes = given
    else:
        wanted = source.classes if given is None else given
        classes = choose_classes(source.labels, wanted, source.reading.get("ignore_checks", False))
        if given is None and not source.classes_typed:
            classes = dataclasses.replace(classes, source="data")
    by_position = any(isinstance(part, int) for part in distinct(source.labels))
    named = not all(map(str.isdigit, classes.names))
    if by_position and named and len(classes.names) != len(source.classes or ()):
        raise InputError(
            f"the labels have {len(source.classes or ())} columns and there are "
            f"{len(classes.names)} classes; name each column, in order"
        )
    return classes


def choose_classes(
    labels: Sequence[Label], given: Sequence[str] | None = None, allow_splits: bool = False
) -> Classes:
    """The `given` list, or else the data's own labels, sorted."""
    multi_label, parts = any(isinstance(label, tuple) for label in labels), distinct(labels)
    found = sorted({text for part in parts if (text := str(part).strip())})
    if not found:
        raise InputError(
            "the data has no labels: use one folder a class, --labels, --label_pattern, "
            "--label_column for a DICOM tag, or a 'labels' array"
        )
    wanted = split_names(given)
    if (concern := splits_concern(found, wanted)) and not allow_splits:
        raise InputError(str(concern))
    if given is None:
        if all(isinstance(part, int) for part in parts):
            found = [str(column) for column in range(max(map(int, parts)) + 1)]
        found = [name for name in found if not (multi_label and is_no_finding(name))]
        found = sorted({matching_key(name): name for name in found}.values())  # Lower case wins.
        _require_one_spelling(found)
        return Classes(_checked(found), "data", multi_label)
    classes = Classes(_checked(wanted), "given", multi_label)
    if max(classes.places(parts).values()) < 0:
        hint = "; if they are lists, see --label_separator" * are_lists(found)
        slips = [f"{name!r} for {near!r}" for name in wanted if (near := near_miss(name, found))]
        hint += f"; did you type {listed(slips, 3)}?" * bool(slips)
        raise InputError(f"no label in the data ({listed(found)}) is among the classes given{hint}")
    return classes


def splits_concern(found: Sequence[str], given: Sequence[str]) -> Concern | None:
    named = set(map(matching_key, given))
    if named.isdisjoint(map(matching_key, found)) and look_like_splits(found):
        text = f"{listed(found)} look like splits, not classes; choose one with --split"
        return Concern(text, "grave")
    return None


def are_lists(found: Sequence[str]) -> bool:
    """Whether labels seem to hold several findings each. A comma alone may be part of a name."""
    parts = [
        part.strip()
        for label in found
        for part in re.split(r"[;,+&]|(?<=\d) (?=\d)", label)
        if part.strip() != label
    ]
    return any("|" in label or label[0] == "[" for label in found) or not set(parts).isdisjoint(
        found
    )


def distinct(labels: Sequence[Label]) -> set[str | int]:
    return {part for label in set(labels) if label is not None for part in _parts(label)}


def split_names(names: Sequence[str] | None) -> list[str]:
    """A list as it is typed: with commas, or as any values."""
    if isinstance(names, str):
        names = next(csv.reader([names.replace("\n", " ")], skipinitialspace=True))
    names = () if names is None else names
    return [name.strip() for name in map(label_name, names) if name and name.strip()]


def is_no_finding(name: str) -> bool:
    return words_key(name) in _NO_FINDING


def label_names(labels: np.ndarray | None, count: int) -> list[str | None]:
    """An array's labels as text, so that 7, 7.0 and "7" are one class."""
    if labels is None:
        return [None] * count
    labels = np.asarray(labels)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"labels must be one for each of {count} rows, not shape {labels.shape}")
    # Past this a float no longer holds every whole number, and an id must look rounded.
    exact = 2.0 ** (np.finfo(labels.dtype).nmant + 1) if labels.dtype.kind == "f" else None
    return [
        f"{label:.8e}" if exact and abs(label) > exact else label_name(label)
        for label in labels.ravel().tolist()
    ]


def folder_of_class(name: str) -> str:
    """A folder name that stays in its parent on every system, and that reads back as `name`.

    >>> folder_of_class("../x")
    '%2E.%2Fx'
    """
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


def class_of_folder(folder: str) -> str:
    name = urllib.parse.unquote(folder)
    return name if folder_of_class(name) == folder else folder


def label_name(label: object) -> str | None:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    if isinstance(label, float):
        return None if np.isnan(label) else str(label).removesuffix(".0")
    return None if label is None else str(label)


def _parts(label: str | tuple[str | int, ...]) -> tuple[str | int, ...]:
    return label if isinstance(label, tuple) else (label,)


def _found_names(labels: Sequence[Label], own_list: Sequence[str] | None) -> list[str]:
    """One spelling of each label, or the data set's own list."""
    if own_list:
        return list(own_list)
    found = sorted({text for part in distinct(labels) if (text := str(part).strip())})
    multi_label = any(isinstance(label, tuple) for label in labels)
    spellings = {loose_key(name): name for name in reversed(found)}
    return sorted(n for n in spellings.values() if not (multi_label and is_no_finding(n)))


def _as_lists(source: Labelled, found: Sequence[str]) -> str | None:
    """So that "a|b" is not offered as a class."""
    separator = next((mark for mark in "|;" if any(mark in label for label in found)), None)
    if not separator or source.reading.get("label_separator") or not are_lists(found):
        return None
    lists = [tuple(label.split(separator)) for label in found]
    findings = _found_names(lists, None)
    return class_hints.missing_list(findings, f"--label_separator='{separator}' ")


def _name_patients(source: Labelled) -> bool:
    """Whether DICOM tags show that each class is one patient, as with a folder for each."""
    rows = zip(source.labels, source.patients or (), strict=False)
    pairs = {(label, who) for label, who in rows if isinstance(label, str) and who}
    alone = len(pairs) == len(dict(pairs)) == len({who for _, who in pairs})
    named = all(len(who) > 1 and who in label for label, who in pairs)
    return bool(pairs) and alone and (named or len(pairs) > 4)


def _asks_for_labels(reading: Reading) -> bool:
    flags = ("labels", "label_column", "label_columns", "label_pattern", "label_key")
    return not reading.get("unlabelled") and any(map(reading.get, flags))


def _require_one_spelling(found: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in found:
        other = seen.setdefault(loose_key(name), name)
        if matching_key(other) != matching_key(name):
            raise InputError(
                f"labels {other!r} and {name!r} are the same number or words, written in two ways; "
                "write them alike, or merge them by listing one of them in --classes"
            )


def _is_printable(name: str) -> bool:
    return (
        not _UNPRINTABLE.search(name) and len(folder_of_class(name).encode()) <= _MAX_FOLDER_BYTES
    )


def _checked(names: Sequence[str]) -> tuple[str, ...]:
    if len(names) < 2:
        raise InputError(
            f"at least two classes are needed, and there is only: {listed(names)}; synthesis "
            "also takes --unlabelled"
        )
    if len(names) > MAX_CLASSES:
        hint = "; if the labels are lists, see --label_separator" * are_lists(names)
        raise InputError(f"{len(names):,} classes pass the limit of {MAX_CLASSES:,}{hint}")
    seen: dict[str, str] = {}
    for name in names:
        if matching_key(name) in seen:
            raise InputError(
                f"classes {seen[matching_key(name)]!r} and {name!r} differ at most in letter case; "
                "list one of them"
            )
        if not _is_printable(name):
            raise InputError(f"class name {name[:40]!r} is too long, or is not printable text")
        seen[matching_key(name)] = name
    return tuple(names)
