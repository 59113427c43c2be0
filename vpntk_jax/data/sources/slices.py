"""Parts of splits, such as train[:50%]+test.

A percentage goes by a hash of each row's person or content. By position, one row more would move
others across the cut.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from vpntk_jax.data.decoding import Indices
from vpntk_jax.data.labels.identities import is_placeholder
from vpntk_jax.data.sources.splits import find_split
from vpntk_jax.errors import InputError

_PART = re.compile(r"([^\[\]]+)(?:\[(-?\d{1,18}%?)?:(-?\d{1,18}%?)?\])?")
_LESSER = re.compile("(case|lesion)s?", re.IGNORECASE)


def by_position(split: str | None) -> bool:
    """Whether it counts rows, as train[:1000] does. No spend may."""
    return any(not end.endswith("%") for end in _ends(split))


def by_hash(split: str | None) -> bool:
    """Whether the number of rows that it takes depends on their content."""
    return any(end.endswith("%") for end in _ends(split))


def chosen_rows(
    split: str, sizes: Mapping[str, int], keys: Callable[[str], Iterable[bytes]], where: object
) -> dict[str, Indices]:
    """The rows that `split` takes of each split. `keys` gives what to hash for each of its rows."""
    chosen: dict[str, Indices] = {}
    percentiles: dict[str, np.ndarray] = {}
    for part in _parts(split):
        if not (match := _PART.fullmatch(part)):
            raise InputError(f"split must be like train or train[:50%]+test, not {split!r}")
        name, ends = find_split(match[1], sizes, where), match.groups()[1:]
        counts = [None if end is None or end.endswith("%") else int(end) for end in ends]
        rows = np.arange(sizes[name])[slice(*counts)]
        if by_hash(part):
            if name not in percentiles:
                percentiles[name] = np.fromiter(map(_percentile, keys(name)), int)
            own = percentiles[name][rows]
            rows = rows[(_percent(ends[0], 0) <= own) & (own < _percent(ends[1], 100))]
        earlier = chosen.get(name, rows[:0])
        chosen[name] = np.union1d(earlier, rows)
        # An image that is counted twice is protected half as well.
        if len(chosen[name]) < len(earlier) + len(rows):
            raise InputError(f"the parts of the split {split!r} overlap, which would repeat images")
    if not any(map(len, chosen.values())):
        raise InputError(f"the split {split!r} holds no images")
    return chosen


def likeliest_id(cells: Mapping[str, str]) -> str:
    """Among one row's cells whose headings suggest persons. Only this row may decide.

    >>> rows = {"case_id": "3", "patient": "Roe"}, {"case": "melanoma"}, {"patient": "ANON"}
    >>> list(map(likeliest_id, rows))
    ['Roe', '', '']
    """
    # A patient may have several cases and lesions.
    for heading in sorted(cells, key=lambda h: (bool(_LESSER.search(h)), h)):
        cell = cells[heading].strip()
        # A slice by a flag or a diagnosis would take whole classes.
        is_kind = _LESSER.fullmatch(heading) and re.fullmatch(r"[01]|\D*", cell)
        if cell and not is_kind and not is_placeholder(cell):
            return cell
    return ""


def _parts(split: str) -> list[str]:
    return split.replace(" ", "").split("+")


def _ends(split: str | None) -> list[str]:
    matches = filter(None, map(_PART.fullmatch, _parts(split or "")))
    return [end for match in matches for end in match.groups()[1:] if end and end != "0"]


def _percent(end: str | None, default: int) -> int:
    if end is None or not end.endswith("%"):
        return default
    percent = int(end[:-1])
    return percent + 100 * (percent < 0)


def _percentile(key: bytes) -> int:
    """From 0 to 99. Users' slices stay apart across versions only while this stays as it is."""
    return int.from_bytes(hashlib.sha256(key).digest()[:8], "big") % 100
