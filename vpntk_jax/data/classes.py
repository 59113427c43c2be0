"""Class names: the public list, the match from labels to it, and names that are safe as folders."""

import dataclasses
import logging
import re
import unicodedata
import urllib.parse
from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Int

from vpntk_jax.errors import InputError, listed

MAX_CLASSES = 1000

_MAX_FOLDER_BYTES = 255
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
# What some file system forbids or hides, and a % that would read as an escape.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f/\\:*?"<>|]|^[.@]|[. ]$|%(?=[0-9a-f]{2})'
    r"|^(?=(?:con|prn|aux|nul|com\d|lpt\d|__macosx|thumbs\.db|desktop\.ini)(?:\.|$)).",
    re.IGNORECASE,
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    source: Literal["given", "data"]

    def indices(self, labels: Sequence[str | None]) -> Int[np.ndarray, "example"]:
        """Each label's place in the list, whatever its letter case, or −1 if it is not there."""
        place = {matching_key(name): index for index, name in enumerate(self.names)}
        return np.array([place.get(matching_key(label or ""), -1) for label in labels], np.int32)


def choose_classes(labels: Sequence[str | None], given: Sequence[str] | None = None) -> Classes:
    """The `given` list, or else the data's own labels, sorted."""
    found = sorted({label.strip() for label in labels if label and label.strip()})
    if not found:
        raise InputError(
            "the data has no labels: use one folder a class, --labels, or a 'labels' array"
        )
    names = given.split(",") if isinstance(given, str) else () if given is None else given
    wanted = [name.strip() for name in map(label_name, names) if name and name.strip()]
    if (_SPLITS - set(map(matching_key, wanted))).issuperset(map(matching_key, found)):
        raise InputError(f"{listed(found)} look like splits, not classes; choose one with --split")
    if given is None:
        return Classes(_checked(found), "data")
    classes = Classes(_checked(wanted), "given")
    if (classes.indices(found) < 0).all():
        raise InputError(f"no label in the data ({listed(found)}) is among the classes given")
    return classes


def warn_about_classes(classes: Classes, labels: Sequence[str | None]) -> None:
    if classes.source == "data":
        _log.warning(
            "The class names (%s) were read from the data and are published without noise. "
            "Pass --classes if the list itself is sensitive.",
            listed(classes.names),
        )
    indices = classes.indices(labels)
    left_out = {label or "(none)" for label, i in zip(labels, indices, strict=True) if i < 0}
    if left_out:
        _log.warning("Leaving out examples with these labels: %s", listed(sorted(left_out)))


def label_names(labels: np.ndarray | None, count: int) -> list[str | None]:
    """An array's labels as text, so that 7, 7.0 and "7" are one class."""
    if labels is None:
        return [None] * count
    labels = np.asarray(labels)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"labels must be one for each of {count} rows, not shape {labels.shape}")
    return [label_name(label) for label in labels.ravel().tolist()]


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


def matching_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _checked(names: Sequence[str]) -> tuple[str, ...]:
    if len(names) < 2:
        raise InputError(f"at least two classes are needed, and there is only: {listed(names)}")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} classes pass the limit of {MAX_CLASSES:,}")
    seen: dict[str, str] = {}
    for name in names:
        if matching_key(name) in seen:
            raise InputError(
                f"classes {seen[matching_key(name)]!r} and {name!r} differ at most in letter case; "
                "rename one, or merge them by listing one of them in --classes"
            )
        if not name.isprintable() or len(folder_of_class(name).encode()) > _MAX_FOLDER_BYTES:
            raise InputError(f"class name {name[:40]!r} is too long, or is not printable text")
        seen[matching_key(name)] = name
    return tuple(names)
