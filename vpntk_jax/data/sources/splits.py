"""The names of splits."""

import re
from collections.abc import Collection, Sequence

from vpntk_jax.errors import InputError, listed

_WORD = r"train|test|val|dev|eval(?:uation)?|h[eo]ld[-_ ]?out"
_SPLIT = re.compile(rf"(?<![a-z])({_WORD})(?:ing|id|idation)?(?:[-_ ]?(?:set|data))?(?![a-z])")
_KINDS = {"train": "train", "val": "val", "dev": "val"}  # The other words mean test.


def split_kinds(name: str) -> list[str]:
    """Of each word in `name` that stands for a split, as Hugging Face reads them.

    >>> [split_kinds(name) for name in ("seg_train", "Validation", "dev_eval", "testis")]
    [['train'], ['val'], ['val', 'test'], []]
    """
    return [_KINDS.get(word, "test") for word in _SPLIT.findall(name.lower())]


def split_kind(name: str) -> str | None:
    return next(iter(split_kinds(name)), None)


def look_like_splits(names: Sequence[str]) -> bool:
    """A train among vehicles is a class, and so are "test positive" and "test negative"."""
    kinds = [kind for kind in map(split_kind, names) if kind]
    bare = all(_SPLIT.fullmatch(name.lower()) for name in names)
    few = len(names) <= max(2 * len(kinds), 6)
    return bool(kinds) and (bare or (len(set(kinds)) > 1 and few))


def find_split(wanted: str, names: Collection[str], where: object) -> str:
    """The one name that `wanted` can mean, as "validation" means "val". With a slash at its end
    it means only itself."""
    typed = wanted.removesuffix("/")
    matches = [name for name in names if name.casefold() == typed.casefold()]
    if wanted != typed:
        matches = [typed] if typed in names else matches
    elif _SPLIT.fullmatch(typed.lower()):
        # An exact name may not outrank these, or one file in a new folder would replace the data.
        matches = [name for name in names if _last_kind(name) == split_kind(typed)]
    if len(matches) > 1:
        own = typed if typed in matches else min(matches)
        raise InputError(
            f"{listed(sorted(matches))} in {where} could each be the split {typed}; choose one "
            f"with a slash at its end, as in --split={own}/"
        )
    if not matches:
        raise InputError(
            f"split must name one of those in {where} ({listed(sorted(names))}), not {wanted!r}"
        )
    return matches[0]


def _last_kind(name: str) -> str | None:
    """seg_train is a split to train on, but train_masks is not."""
    ending = [match for match in _SPLIT.finditer(name.lower()) if match.end() == len(name.lower())]
    return split_kind(ending[0][0]) if ending else None
