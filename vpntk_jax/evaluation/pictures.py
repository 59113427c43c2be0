"""Chooses the images that the page of scores shows. Real ones are among them."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.evaluation.likeness import Matches
from vpntk_jax.evaluation.outcomes import truth_of

Pictures = list[Image.Image]

_COLUMNS, _CLASSES, _LARGEST_SIDE = 12, 20, 256


class Pair(NamedTuple):
    """Two rows of pictures, one above the other."""

    upper: Pictures
    lower: Pictures


def side_of(synthetic: ImageSource) -> int:
    """Real images are shown at the samples' size, so that like is compared with like."""
    sides = [min(picture.size) for picture in synthetic.sample(8, 0).pictures() if picture]
    return min(max(sides, default=32), _LARGEST_SIDE)


def side_by_side(
    real: ImageSource, synthetic: ImageSource, classes: Classes, side: int, seed: int
) -> dict[str, Pair]:
    """Random images of the first few classes."""
    names, random = classes.names[:_CLASSES], np.random.default_rng(seed)

    def rows_of(source: ImageSource) -> list[Pictures]:
        truth = truth_of(source, classes)
        chosen = [random.permutation(np.flatnonzero(c))[:_COLUMNS] for c in truth.T[: len(names)]]
        found = _read(source, np.concatenate(chosen), side)
        return [[found[row] for row in rows if row in found] for rows in chosen]

    return dict(zip(names, map(Pair, rows_of(real), rows_of(synthetic)), strict=True))


def closest_pairs(source: ImageSource, training: ImageSource, matches: Matches, side: int) -> Pair:
    def row_of(source: ImageSource, rows: np.ndarray) -> Pictures:
        found = _read(source, rows[:_COLUMNS], side)
        return [found[row] for row in rows[:_COLUMNS]]

    return Pair(row_of(source, matches.rows), row_of(training, matches.training_rows))


def _read(source: ImageSource, rows: np.ndarray, side: int) -> dict[int, Image.Image]:
    """Those that can be read, in one pass."""
    if not len(rows := np.unique(rows)):
        return {}
    pixels, read = all_pixels(source.subset(rows), rows, size=side, channels=3)
    return {
        row: Image.fromarray(image) for row, image in zip(read, pixels, strict=True) if row >= 0
    }
