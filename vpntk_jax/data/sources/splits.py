"""Names of splits, and slices of them such as train[:50%]."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from vpntk_jax.errors import InputError, listed

_SPLIT = re.compile(r"(?<![a-z])(train|test|val)(?:ing|id|idation)?(?:set|data)?(?![a-z])")
_SLICE = re.compile(r"([^\[\]]+?)(?:\[(-?\d+%?)?:(-?\d+%?)?\])?")


def split_kind(name: str) -> str | None:
    """
    >>> [split_kind(name) for name in ("seg_train", "Validation", "testis")]
    ['train', 'val', None]
    """
    match = _SPLIT.search(name.lower())
    return match[1] if match else None


def look_like_splits(names: Sequence[str]) -> bool:
    """A train among vehicles is a class, and so are "test positive" and "test negative"."""
    kinds = [kind for kind in map(split_kind, names) if kind]
    bare = all(_SPLIT.fullmatch(name.lower()) for name in names)
    few = len(names) <= max(2 * len(kinds), 6)
    return bool(kinds) and (bare or (len(set(kinds)) > 1 and few))


def find_split(wanted: str, names: Collection[str], where: object) -> str:
    """In any letter case; failing that, the only one of its kind, as "val" for "validation"."""
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    if not matches and _SPLIT.fullmatch(wanted.lower()):
        matches = [name for name in names if split_kind(name) == split_kind(wanted)]
    if len(matches) != 1:
        raise InputError(
            f"split must name one of those in {where} ({listed(sorted(names))}), not {wanted!r}"
        )
    return matches[0]


def sliced(split: str, sizes: Mapping[str, int], where: object) -> dict[str, np.ndarray]:
    """The rows of each split that "train[:50%]+test" and the like choose."""
    parts = []
    for part in split.replace(" ", "").split("+"):
        if not (match := _SLICE.fullmatch(part)):
            raise InputError(f"split must be like train or train[:50%]+test, not {split!r}")
        name = find_split(match[1], sizes, where)
        ends = [_row(end, sizes[name]) for end in match.groups()[1:]]
        parts.append((name, np.arange(sizes[name])[slice(*ends)]))
    return without_overlap(split, parts)


def without_overlap(split: str, parts: Sequence[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each split's rows, ascending. An image that is counted twice is protected half as well."""
    chosen: dict[str, np.ndarray] = {}
    for name, rows in parts:
        earlier = chosen.get(name, rows[:0])
        chosen[name] = np.union1d(earlier, rows)
        if len(chosen[name]) < len(earlier) + len(rows):
            raise InputError(f"the parts of the split {split!r} overlap, which would repeat images")
    if not any(map(len, chosen.values())):
        raise InputError(f"the split {split!r} holds no images")
    return chosen


def _row(end: str | None, size: int) -> int | None:
    if end is None or not end.endswith("%"):
        return None if end is None else int(end)
    percent = int(end[:-1])
    return round((percent + 100 * (percent < 0)) * size / 100)
