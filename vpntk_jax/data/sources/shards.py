"""Which split each parquet file belongs to, by its name."""

import collections
import pathlib
import re
from collections.abc import Collection, Mapping, Sequence

from vpntk_jax.data.sources.splits import split_kind, split_kinds
from vpntk_jax.errors import InputError, listed

_NUMBERED = re.compile(r"(.+?)[-_.]\d+-of-(\d+)")
_OTHER_SPLIT = re.compile(r"extra|external|ood|unlabell?ed|unsupervised|calibration", re.IGNORECASE)

Shards = Mapping[str, Sequence[pathlib.Path]]  # By split.


def by_split(root: pathlib.Path, paths: Sequence[pathlib.Path], split: str | None) -> Shards:
    """Files that name no split are train, unless others name one."""
    names = {path: _split_of(path, root) for path in paths}
    unnamed = [str(path.relative_to(root)) for path, name in names.items() if name is None]
    mixed = 0 < len(unnamed) < len(names)
    in_doubt = split is None or ("train" in split_kinds(split) and "/" not in split)
    if mixed and in_doubt and "train" in names.values():
        raise InputError(
            f"it is unclear whether {listed(unnamed, 3)} in {root} is part of train; name such "
            "files after their split, or leave them out with --split=train/"
        )
    exact = "/" in (split or "")
    shards = collections.defaultdict(list)
    for path, name in names.items():
        shards[name or (path.stem if exact or "train" in names.values() else "train")].append(path)
    return dict(shards)


def require_whole(name: str, paths: Collection[pathlib.Path], skip_unreadable: bool) -> None:
    # Hub repositories keep each configuration, often of the same images, in its own folder.
    if len(folders := {str(path.parent) for path in paths}) > 1:
        raise InputError(f"{name} lies in several folders ({listed(sorted(folders))}); name one")
    matches = filter(None, (_NUMBERED.match(path.stem) for path in paths))
    for (stem, total), count in collections.Counter(match.groups() for match in matches).items():
        if count < int(total) and not skip_unreadable:
            raise InputError(
                f"{folders.pop()} has only {count:,} of the {int(total):,} shards of {stem}; fetch "
                "the rest, or pass --skip_unreadable"
            )


def _split_of(path: pathlib.Path, root: pathlib.Path) -> str | None:
    """From train-00000-of-00002.parquet, test.parquet or test/0000.parquet."""
    numbered = _NUMBERED.match(path.stem)
    stem = numbered[1] if numbered else path.stem
    if numbered and split_kind(stem):
        return stem
    for part in (stem, *path.relative_to(root).parts[:-1]):
        kinds = set(split_kinds(part))
        if len(kinds) > 1 or _OTHER_SPLIT.fullmatch(part):
            return part
        if kinds:  # eval beside test, or dev beside val, may each be chosen alone.
            word = re.search(r"(?<![a-z])(dev|eval|h[eo]ld[-_ ]?out)", part.lower())
            return word[0] if word and split_kind(word[0]) in kinds else kinds.pop()
    return stem if numbered else None
