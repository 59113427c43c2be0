"""Batches of one fixed shape, so that one program compiles and serves them all."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, UInt8

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.pictures import square_pixels
from vpntk_jax.progress import progress

# A CPU is fastest while a batch's maps stay in its cache; an accelerator wants far more.
_CPU_PIXELS, _ACCELERATOR_PIXELS = 2**18, 2**23


class Batch(NamedTuple):
    pixels: UInt8[np.ndarray, "batch size size channel"]
    labels: Int[np.ndarray, "batch"]  # −1 for padding, and for an image that adds nothing.


def batch_size_for(input_size: int) -> int:
    """For a forward pass of a backbone with this input."""
    pixels = _CPU_PIXELS if jax.default_backend() == "cpu" else _ACCELERATOR_PIXELS
    return int(np.clip(pixels // input_size**2, 1, 256))


def batches(
    source: ImageSource,
    labels: Int[np.ndarray, "example"],
    *,
    size: int,
    channels: int,
    batch_size: int,
    title: str,
) -> Iterator[Batch]:
    """Every image of `source` in order, each in its row, with padding after the last."""
    examples = zip(progress(source.pictures(), title, len(labels)), labels, strict=True)
    for _ in range(0, len(labels), batch_size):
        batch = Batch(
            np.zeros((batch_size, size, size, channels), np.uint8),
            np.full(batch_size, -1, np.int32),
        )
        for row, (picture, label) in enumerate(itertools.islice(examples, batch_size)):
            if picture is not None and label >= 0:
                batch.pixels[row], batch.labels[row] = square_pixels(picture, size, channels), label
        yield batch
    next(examples, None)  # Lets the progress bar finish.
