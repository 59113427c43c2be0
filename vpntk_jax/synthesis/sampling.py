"""From any drawer of images to labelled samples."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, UInt8

from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_pixels
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.layers import Maps
from vpntk_jax.synthesis.assignment import assign, labelled
from vpntk_jax.synthesis.grading import Grader
from vpntk_jax.synthesis.lighting import relit
from vpntk_jax.synthesis.protocol import Order

# For each sample that is kept. Many of a generator's images show nothing that a network could name.
CANDIDATES, PROMPTED_CANDIDATES = 1.5, 3.0
PIXELS_A_ROUND = 2**22

# In logits: what it says about an image that a class drew it. Chest X-rays gain 1.6 points by it.
_OWN_CLASS_BONUS = 1.0


class Drawer(NamedTuple):
    draw: Callable[[Array, Int[np.ndarray, "batch"]], Maps]  # From a key and classes.
    size: int
    keep_highlights: bool = False
    relight: bool = True
    candidates: float = CANDIDATES

    def pixels(
        self, labels: np.ndarray, key: Array
    ) -> UInt8[np.ndarray, "image size size channel"]:
        keys, size = jax.random.split(key, len(labels)), batch_size_for(max(self.size, 64))
        return in_batches(
            lambda rows: to_pixels(np.asarray(self.draw(keys[rows[0] // size], labels[rows]))),
            np.arange(len(labels)),
            size,
        )


def draw_samples(drawer: Drawer, order: Order) -> Iterator[Sample]:
    """A scorer relabels them, and drops the most doubtful. They are graded after that, so that the
    classes' tones hold for those that are kept. Without tones, lighting is varied at random."""
    scorer, wanted, seed = order.scorer, order.wanted, order.seed
    multi_label, tones = order.fitted.multi_label, order.fitted.tones
    grader = Grader(tones) if tones and tones.trusts.any() else None
    candidates = drawer.candidates if scorer and not multi_label else 1
    classes, total = len(wanted), int(wanted.sum())
    rounds = -(-total // max(PIXELS_A_ROUND // drawer.size**2, 16 * classes))
    for number in range(rounds):
        kept = (wanted + number) // rounds
        if not len(labels := np.arange(classes).repeat(np.ceil(kept * candidates).astype(int))):
            continue
        pixels = drawer.pixels(labels, jax.random.fold_in(jax.random.key(seed), number))
        scores = None
        if scorer and drawer.relight and not grader:
            pixels = relit(
                pixels, np.random.default_rng([seed, number]), not drawer.keep_highlights
            )
        if scorer:
            scores = scorer(pixels)
        if scores is not None and not multi_label:
            scores = scores + _OWN_CLASS_BONUS * np.eye(classes)[labels]
            labels = assign(scores, kept)
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
        scores = None if scores is None else scores[rows]
        pixels = grader(pixels[rows], labels[rows]) if grader else pixels[rows]
        yield from labelled(pixels, labels[rows], scores, classes, multi_label)
