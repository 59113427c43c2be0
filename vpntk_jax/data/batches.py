"""Batches of one fixed shape, so that one program compiles and serves them all."""

import concurrent.futures
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Int, UInt8

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.labels.classes import present
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress

Tree = TypeVar("Tree")


class Batch(NamedTuple):
    pixels: UInt8[np.ndarray, "batch size size channel"]
    # A class or a multi-hot row; −1 throughout for padding, and for an image that adds nothing.
    labels: Int[np.ndarray, "batch *class"]


def batch_size_for(input_size: int) -> int:
    """For a forward pass of a backbone with this input."""
    return devices.batch_size(input_size**2, most=256)


def batches(
    source: ImageSource,
    labels: Int[np.ndarray, "example *class"],
    *,
    size: int,
    channels: int,
    batch_size: int,
    title: str,
) -> Iterator[Batch]:
    """Every image of `source` in order, each in its row, with padding after the last.

    Threads decode each batch while the caller works on the one before.
    """
    decoded = _decoded(source, labels, size, channels, batch_size, title)
    with concurrent.futures.ThreadPoolExecutor(1) as decoder:
        coming = decoder.submit(next, decoded, None)
        while (batch := coming.result()) is not None:
            coming = decoder.submit(next, decoded, None)
            yield batch


def all_pixels(
    source: ImageSource, labels: Int[np.ndarray, "example *class"], *, size: int, channels: int
) -> Batch:
    """One row for each image, all in memory."""
    (batch,) = _decoded(source, labels, size, channels, len(labels), "Reading")
    return batch


def in_batches(compute: Callable[[np.ndarray], Tree], rows: np.ndarray, batch_size: int) -> Tree:
    """`compute` on all rows, which it gets in batches of one shape, in any order."""

    def part(start: int) -> Tree:
        batch = rows[start : start + batch_size]
        padded = np.pad(batch, [(0, batch_size - len(batch))] + [(0, 0)] * (rows.ndim - 1))
        return jax.device_get(compute(padded))

    parts = devices.overlapped(part, range(0, len(rows), batch_size))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)


def _decoded(
    source: ImageSource, labels: np.ndarray, size: int, channels: int, batch_size: int, title: str
) -> Iterator[Batch]:
    labels, squares = np.asarray(labels), source.squares(size, channels)
    examples = zip(progress(squares, title, len(labels)), labels, present(labels), strict=True)
    for _ in range(0, len(labels), batch_size):
        batch = Batch(
            np.zeros((batch_size, size, size, channels), np.uint8),
            np.full((batch_size, *labels.shape[1:]), -1, np.int32),
        )
        for row, (square, label, counts) in enumerate(itertools.islice(examples, batch_size)):
            if square is not None and counts:
                batch.pixels[row], batch.labels[row] = square, label
        yield batch
    next(examples, None)  # Lets the progress bar finish.
