"""Knows a segmentation mask by its path, and where that leaves doubt, by its pixels."""

import functools
import re
from typing import Literal

import numpy as np
from PIL import Image

from vpntk_jax.data.formats.kinds import suffix_of

_SURE = re.compile(
    r"(\w+ )*(masks|segmentations|segmaps|labelmaps|trimaps)|segs|gts|labels(tr|ts|va?l?)?"
    r"|(\w+ )*ground ?truths?|gt(fine|coarse)|annotations|segmentation ?(class|object)"
)
# These also name classes, and photographs of people.
_DOUBTFUL = re.compile(r"\w*masks?\d*\b|\b(seg|segmentation|gt)\b|\b(label|annotation)s?$")
_BARE = re.compile(r"mask|seg|segmentation|gt|label|annotation")
_WORN = re.compile(r"\b(with|without|no|non|not|un|face|wearing|incorrect) ?mask")
_IN_NAME = re.compile(r"(mask|\b(seg|segmentation|gt))( ?\d+)?$|^(mask|seg|segmentation)\b")
_MOST_LEVELS, _NEARLY_ALL = 8, 0.95

Verdict = Literal["no", "maybe", "yes"]


def by_path(name: str) -> Verdict:
    folder, _, file = name.rpartition("/")
    if (verdict := _by_folder(folder)) != "no":
        return verdict
    return "maybe" if _IN_NAME.search(_words(file[: len(file) - len(suffix_of(file))])) else "no"


def by_pixels(picture: Image.Image) -> bool:
    """A few flat levels on black, give or take a JPEG's ringing."""
    counts = np.array(picture.convert("L").histogram())
    return bool(counts[0] and np.sort(counts)[-_MOST_LEVELS:].sum() >= _NEARLY_ALL * counts.sum())


def is_about_worn_masks(folder: str) -> bool:
    return bool(_WORN.search(_words(folder)))


@functools.lru_cache(maxsize=1024)
def _by_folder(folder: str) -> Verdict:
    parts = [_words(part) for part in folder.split("/")]
    named = [part for part in parts if not _WORN.search(part)]
    # Below the top, a folder cannot be a class.
    if any(map(_SURE.fullmatch, named)) or any(map(_BARE.fullmatch, parts[1:])):
        return "yes"
    return "maybe" if any(map(_DOUBTFUL.search, named)) else "no"


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.casefold()).strip()
