"""Reads a pool, deals its images out to the classes, and weights them."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from vpntk_jax.classifier.labeller import Scorer
from vpntk_jax.data.batches import all_pixels, batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.embedding.embedder import Embedder
from vpntk_jax.errors import InputError
from vpntk_jax.models.layers import Maps
from vpntk_jax.privacy.clipping import Factors
from vpntk_jax.synthesis.assignment import assign, quotas
from vpntk_jax.synthesis.loss import Target
from vpntk_jax.synthesis.scoring import similarities, whole_embeddings

_MAX_VALUES = 4_000_000_000
_SELECTED_SHARE, _MOST_A_CLASS = 0.5, 4000
# Even weights add this much to a loss of about 1. Without it a few images would take them all.
_EVENNESS = 0.01
_WEIGHTING_STEPS = 300


class Pool(NamedTuple):
    pixels: UInt8[np.ndarray, "image size size channel"]
    digest: str  # Of the names, since decoders differ in their last bit.


class Selection(NamedTuple):
    labels: Int[np.ndarray, "image"]  # −1 for an image that was passed over.
    weights: Float[np.ndarray, "image"]  # They add up to 1 in each class.


def read_pool(folder: str, size: int, channels: int, classes: int) -> Pool:
    source = open_images(folder, skip_unreadable=True)  # It is public, so nothing is at stake.
    if len(source.names) * size * size * channels > _MAX_VALUES:
        most = _MAX_VALUES // (size * size * channels)
        raise InputError(f"the pool passes the limit of {most:,} images of this size")
    everything = np.zeros(len(source.names), np.int32)
    pixels, read = all_pixels(source, everything, size=size, channels=channels)
    if (read >= 0).sum() < classes:
        raise InputError(f"the pool {folder} has fewer readable images than there are classes")
    names = "\n".join(np.array(source.names)[read >= 0])
    return Pool(pixels[read >= 0], hashlib.sha256(names.encode(errors="replace")).hexdigest())


def select(
    pool: Pool, scorer: Scorer, embedder: Embedder, targets: Mapping[str, Target]
) -> Selection:
    scores = scorer(pool.pixels)
    count, classes = scores.shape
    selected = int(np.clip(_SELECTED_SHARE * count, classes, _MOST_A_CLASS * classes))
    labels, weights = assign(scores, quotas(selected, np.ones(classes))), np.zeros(count)
    for label in range(classes):
        own = {v: Target(t.means[label, None], t.energy) for v, t in targets.items()}
        weights[labels == label] = _weights(pool.pixels[labels == label], embedder, own)
    return Selection(labels, weights)


def draw(
    selection: Selection, wanted: Int[np.ndarray, "class"], seed: int
) -> Iterator[tuple[int, int]]:
    """Pairs of class and row, by weight. No image repeats before all of its class have come."""
    random = np.random.default_rng(seed)
    for label, count in enumerate(wanted):
        (rows,) = np.nonzero(selection.labels == label)
        order = np.argsort(random.exponential(size=len(rows)) / selection.weights[rows])
        yield from ((label, row) for row in np.resize(rows[order], count))


def _weights(pixels: np.ndarray, embedder: Embedder, targets: dict[str, Target]) -> np.ndarray:
    """Kernel mean matching: the weights whose mean embedding is nearest to the class's own."""
    views, pulls = in_batches(
        lambda batch: _embedded(embedder, targets, to_signed(batch)),
        pixels,
        batch_size_for(2 * pixels.shape[1]),
    )
    count = len(pixels)
    gram = _EVENNESS * count * np.eye(count, dtype=np.float32)
    for view, (left, right) in views.items():
        left, right = (np.asarray(part).reshape(-1, part.shape[-1]) for part in (left, right))
        terms = ((left @ left.T) * (right @ right.T)).reshape(count, -1, count, len(left) // count)
        gram += terms.sum(axis=(1, 3)) / float(targets[view].energy) / len(views)
    weights = np.full(count, 1 / count, np.float32)
    for _ in range(_WEIGHTING_STEPS):  # Exponentiated gradient, which keeps weights positive.
        gradient = gram @ weights - pulls
        weights *= np.exp(-(gradient - weights @ gradient).clip(-1, 1))
        weights /= weights.sum()
    return np.maximum(weights, 1e-30)


@jax.jit
def _embedded(
    embedder: Embedder, targets: dict[str, Target], images: Maps
) -> tuple[dict[str, Factors], Array]:
    views = whole_embeddings(embedder, images)
    pulls = [similarities(views[v], targets[v].means)[:, 0] / targets[v].energy for v in views]
    return views, sum(pulls) / len(views)  # type: ignore[return-value]
