"""Draws labelled samples from fitted prompts."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt8

from vpntk_jax.backbones.base import Backbone
from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.pictures import to_pixels
from vpntk_jax.embedding.labeller import Scorer
from vpntk_jax.embedding.views import pooled_features
from vpntk_jax.generators.base import Generator
from vpntk_jax.synthesis.assignment import assign
from vpntk_jax.synthesis.lighting import relit
from vpntk_jax.synthesis.prompts import Prompts, draw_images

CANDIDATES = 1.5  # For each sample that is kept.
_OWN_CLASS_BONUS = 1.0  # In logits: what it says about an image that a class's prompts drew it.
_PIXELS_A_ROUND = 2**22


class Sample(NamedTuple):
    label: int
    pixels: UInt8[np.ndarray, "size size channel"]
    probabilities: Float[np.ndarray, "class"]


def draw_samples(
    generator: Generator,
    prompts: Prompts,
    channels: int,
    scorer: Scorer | None,
    wanted: Int[np.ndarray, "class"],
    seed: int,
) -> Iterator[Sample]:
    """`wanted` samples of each class. With a `scorer` their lighting is varied, since it can then
    relabel them and drop the most doubtful."""
    classes, total = len(wanted), int(wanted.sum())
    rounds = -(-total // max(_PIXELS_A_ROUND // generator.size**2, 16 * classes))
    for number in range(rounds):
        kept = (wanted + number) // rounds
        drawn = np.ceil(kept * (CANDIDATES if scorer else 1)).astype(int)
        labels = np.arange(classes).repeat(drawn)
        key = jax.random.fold_in(jax.random.key(seed), number)
        pixels = draw_pixels(generator, prompts, channels, labels, key)
        chances = own = np.eye(classes, dtype=np.float32)[labels]
        if scorer:
            pixels = relit(pixels, np.random.default_rng([seed, number]))
            scores = scorer(pixels)
            labels, chances = assign(scores + _OWN_CLASS_BONUS * own, kept), np.exp(scores)
        for row in np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0)):
            yield Sample(int(labels[row]), pixels[row], chances[row])


def draw_pixels(
    generator: Generator, prompts: Prompts, channels: int, labels: np.ndarray, key: jax.Array
) -> UInt8[np.ndarray, "image size size channel"]:
    keys = iter(jax.random.split(key, len(labels)))

    def pixels(batch: np.ndarray) -> np.ndarray:
        return to_pixels(np.asarray(draw_images(generator, prompts, next(keys), batch, channels)))

    return in_batches(pixels, labels, batch_size_for(max(generator.size, 64)))


def draw_features(
    generator: Generator,
    prompts: Prompts,
    channels: int,
    backbone: Backbone,
    labels: np.ndarray,
    seed: int,
) -> Float[np.ndarray, "image feature"]:
    """The pooled features of drawn images, before any feature prompt."""
    parts = np.array_split(labels, -(-len(labels) * generator.size**2 // _PIXELS_A_ROUND))
    keys = jax.random.split(jax.random.key(seed), len(parts))
    drawn = (
        draw_pixels(generator, prompts, channels, *pair) for pair in zip(parts, keys, strict=True)
    )
    return np.concatenate([pooled_features(backbone, pixels) for pixels in drawn])
