"""Finds the examples of a source that other data holds too. An edited copy is not found."""

import hashlib
from collections.abc import Iterator

import numpy as np

from vpntk_jax.data.base import ImageSource

# The square distance, over the others' spread, that rounding can put between two copies. Wide
# features may come from a GPU or a float16 file, and two of their rows never lie so near by chance.
_SAME_ROW, _SAME_WIDE_ROW, _WIDE = 1e-8, 1e-4, 128
_CHUNK_SIZE = 1024


def by_thumbnail(source: ImageSource, others: ImageSource) -> Iterator[int]:
    """Both must have one preparation. Reads nothing that was checked before."""
    own, known = (part.decoder.looks(part.rows) for part in (source, others))
    telling = known["digest"][known["readable"] & (known["contrast"] > 0)]
    yield from np.flatnonzero(own["readable"] & np.isin(own["digest"], telling)).tolist()


def by_pixels(source: ImageSource, others: np.ndarray) -> Iterator[int]:
    """At the size and the channels of `others`."""
    known = {hashlib.sha256(image.tobytes()).digest() for image in others if np.ptp(image)}
    for row, image in enumerate(source.squares(*others.shape[2:])):
        if image is not None and hashlib.sha256(image.tobytes()).digest() in known:
            yield row


def by_features(features: np.ndarray, others: np.ndarray) -> Iterator[int]:
    centre = others.mean(axis=0, dtype=np.float64)
    others = others - centre
    squares = (others**2).sum(axis=1)
    same = (_SAME_WIDE_ROW if len(centre) >= _WIDE else _SAME_ROW) * squares.mean()
    for start in range(0, len(features), _CHUNK_SIZE):
        rows = features[start : start + _CHUNK_SIZE] - centre
        nearest = (rows**2).sum(axis=1) + (squares - 2 * rows @ others.T).min(axis=1)
        yield from (start + np.flatnonzero(nearest < same)).tolist()
