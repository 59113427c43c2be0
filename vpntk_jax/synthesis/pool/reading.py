"""Reads a pool of public images."""

import hashlib
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.errors import InputError

_MAX_VALUES = 4_000_000_000


class Pool(NamedTuple):
    pixels: UInt8[np.ndarray, "image size size channel"]
    digest: str


def read_pool(folder: str, size: int, channels: int, classes: int) -> Pool:
    source = open_images(folder, skip_unreadable=True)  # It is public, so nothing is at stake.
    pixels, readable = _pixels(source, size, channels, classes)
    names = "\n".join(np.array(source.names)[readable])
    # Before format 4, a prompts file held the first half alone.
    parts = names.encode(errors="replace"), pixels.data
    return Pool(pixels, "-".join(hashlib.sha256(part).hexdigest() for part in parts))


def pool_from(images: np.ndarray, size: int, channels: int, classes: int) -> Pool:
    source = open_images((images, np.zeros(len(images), int)))
    pixels, _ = _pixels(source, size, channels, classes)
    return Pool(pixels, hashlib.sha256(pixels.data).hexdigest())


def _pixels(
    source: ImageSource, size: int, channels: int, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    if len(source.names) * size * size * channels > _MAX_VALUES:
        most = _MAX_VALUES // (size * size * channels)
        raise InputError(f"the pool passes the limit of {most:,} images of this size")
    everything = np.zeros(len(source.names), np.int32)
    pixels, read = all_pixels(source, everything, size=size, channels=channels)
    if (read >= 0).sum() < classes:
        raise InputError("the pool has fewer readable images than there are classes")
    return pixels[read >= 0], read >= 0
