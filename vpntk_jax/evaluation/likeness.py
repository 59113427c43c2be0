"""How alike images look, by grey thumbnails at zero mean and unit norm. Needs no download."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import sklearn.metrics
from jaxtyping import Float

from vpntk_jax.classifier.preprocessing import unit_rows
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batches
from vpntk_jax.errors import InputError
from vpntk_jax.evaluation.distances import precision_and_recall

LAYOUT_SIDE, _LAYOUT_IMAGES = 16, 800
NEAREST_SIDE, _NEAREST_IMAGES = 32, 2000
_BATCH_SIZE = 1024
_COPY = 0.05  # Allows for rounding, resizing and a slight blur.


class Matches(NamedTuple):
    """Rows of a source, each with its nearest training image. The closest pair is first."""

    rows: np.ndarray
    training_rows: np.ndarray
    distances: np.ndarray

    def summary(self) -> dict[str, float]:
        return {
            "median": float(np.median(self.distances)),
            "closest": float(self.distances[0]),
            "copies": int((self.distances < _COPY).sum()),
        }


def layout_scores(synthetic: ImageSource, real: ImageSource, seed: int) -> dict[str, Any]:
    """Precision is low where samples are misshapen, and recall where they are much alike."""
    (_, made), (_, found) = _equally_many(synthetic, real, _LAYOUT_IMAGES, LAYOUT_SIDE, seed)
    precision, recall = precision_and_recall(made, found) if len(made) > 1 else (None, None)
    return {"layout_precision": precision, "layout_recall": recall, "layout_images": len(made)}


def nearest_matches(
    synthetic: ImageSource, test: ImageSource, training: ImageSource, seed: int
) -> tuple[Matches, Matches]:
    """For equally many samples and test images, among all of the training images."""
    sides = _equally_many(synthetic, test, _NEAREST_IMAGES, NEAREST_SIDE, seed)
    queries = np.concatenate([thumbnails for _, thumbnails in sides])
    best, nearest = np.full(len(queries), -1.0), np.zeros(len(queries), int)
    for rows, thumbnails in _thumbnails(training, NEAREST_SIDE):
        cosines = queries @ thumbnails.T
        closer = cosines.max(axis=1) > best
        best[closer], nearest[closer] = cosines[closer].max(1), rows[cosines[closer].argmax(1)]
    distances = np.sqrt(np.maximum(2 - 2 * best, 0))

    def matches(side: int) -> Matches:
        found, apart = nearest.reshape(2, -1)[side], distances.reshape(2, -1)[side]
        order = apart.argsort()
        return Matches(sides[side][0][order], found[order], apart[order])

    return matches(0), matches(1)


def nearest_scores(samples: Matches, test: Matches) -> dict[str, Any]:
    """`sample_is_closer` is the chance that a sample lies nearer than a test image does."""
    is_test = np.arange(2).repeat(len(test.rows))
    closer = sklearn.metrics.roc_auc_score(is_test, np.append(samples.distances, test.distances))
    return {
        "synthetic": samples.summary(),
        "test": test.summary(),
        "sample_is_closer": float(closer),
        "images": len(test.rows),
    }


def _equally_many(
    one: ImageSource, other: ImageSource, most: int, side: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each source's rows and thumbnails. Distances to neighbours depend on their number."""
    random, sides = np.random.default_rng(seed), []
    most = min(most, len(one.names), len(other.names))
    for source in (one, other):
        chosen = np.sort(random.choice(len(source.names), most, replace=False))
        if not (parts := list(_thumbnails(source.subset(chosen), side))):
            raise InputError("none of the images that were drawn for comparison could be read")
        rows, thumbnails = map(np.concatenate, zip(*parts, strict=True))
        order = random.permutation(len(rows))  # Unreadable images may yet shorten either side.
        sides.append((chosen[rows[order]], thumbnails[order]))
    count = min(len(rows) for rows, _ in sides)
    return [(rows[:count], thumbnails[:count]) for rows, thumbnails in sides]


def _thumbnails(
    source: ImageSource, side: int
) -> Iterator[tuple[np.ndarray, Float[np.ndarray, "image pixel"]]]:
    """The readable rows and their thumbnails, a batch at a time."""
    every = np.zeros(len(source.names), np.int32)
    read = batches(source, every, size=side, channels=1, batch_size=_BATCH_SIZE, title="Comparing")
    for number, batch in enumerate(read):
        if len(rows := np.flatnonzero(batch.labels >= 0)):
            grey = batch.pixels[rows].reshape(len(rows), -1)
            yield number * _BATCH_SIZE + rows, unit_rows(grey - grey.mean(axis=1, keepdims=True))
