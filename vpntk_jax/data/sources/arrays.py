"""Images in an array: in memory, in an .npz file, or in one of MedMNIST's with its splits."""

import functools
import itertools
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from vpntk_jax.data.base import ImageSource, Indices, Reading, image_source
from vpntk_jax.data.decoding import Decode
from vpntk_jax.data.formats.faults import MAX_PIXELS
from vpntk_jax.data.formats.levels import array_picture
from vpntk_jax.data.labels.labelling import from_array
from vpntk_jax.data.preparation import Pair, preparation_of
from vpntk_jax.data.sources.npz import Npz
from vpntk_jax.data.sources.splits import find_split
from vpntk_jax.errors import InputError

_CHANNEL_COUNTS = (1, 3, 4)


def from_arrays(
    images: np.ndarray, labels: np.ndarray | None, reading: Reading, own_range: Pair | None = None
) -> ImageSource:
    if isinstance(images, list | tuple) and len({np.asarray(i).dtype for i in images}) > 1:
        raise InputError("images in a list must have one type, which sets black and white for all")
    try:
        images = np.asarray(images)  # A memory map stays on disk.
    except ValueError as error:
        raise InputError("images in an array must have one size; a folder may mix sizes") from error
    return _source(
        lambda wanted: (images[row] for row in wanted),
        (images.shape, images.dtype),
        lambda count: from_array(label_array(labels), count, reading),
        reading,
        own_range,
    )


def label_array(labels: Any) -> Any:
    """NumPy would give a list's values one type, so that one label could turn True into 1."""
    is_list = isinstance(labels, list | tuple) and all(np.ndim(label) == 0 for label in labels)
    if is_list and len(set(map(type, labels))) > 1:
        return np.array([np.asarray(label).tolist() for label in labels], object)
    return labels


def from_npz(
    path: pathlib.Path, person_key: str | None, usual_split: str, reading: Reading
) -> ImageSource:
    file, split, prefix = Npz(path), reading.get("split"), ""
    splits = [key.removesuffix("_images") for key in file if key.endswith("_images")]
    if splits and (split or "images" not in file):
        prefix = f"{find_split(split or usual_split, splits, path)}_"
    elif split:
        raise InputError("--split does not apply to an .npz file without splits")
    shape, _ = layout = file.layout(key := f"{prefix}images")

    def rows(wanted: Indices) -> Iterator[np.ndarray]:
        return itertools.compress(file.rows(key), np.isin(np.arange(shape[0]), wanted))

    def columns(count: int) -> dict[str, Any]:
        return file.columns(count, reading.get("label_key"), person_key, reading, prefix)

    return _source(rows, layout, columns, reading, None)


def _source(
    rows: Callable[[Indices], Iterable[np.ndarray]],
    layout: tuple[tuple[int, ...], np.dtype],
    columns: Callable[[int], dict[str, Any]],
    reading: Reading,
    own_range: Pair | None,
) -> ImageSource:
    shape, dtype = layout
    channels_last = _channel_mover(shape)
    value_range, is_window = (own_range, False) if own_range else _value_range(dtype, reading)

    def decode(values: np.ndarray, least: int | None) -> Image.Image | None:
        return array_picture(channels_last(values), value_range, window=is_window)

    def fetch(wanted: Indices) -> Iterator[Decode]:
        return (functools.partial(decode, values) for values in rows(wanted))

    names = [str(row) for row in range(shape[0])]
    return image_source("the array", names, fetch, reading, **columns(shape[0]))


def _channel_mover(shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    if len(shape) not in (3, 4):
        raise InputError(f"images must be count × height × width (× channels), not {shape}")
    if 0 in shape:
        raise InputError(f"no images in an array of shape {shape}")
    if np.prod(sorted(shape[1:])[-2:]) > MAX_PIXELS:
        raise InputError(f"images of shape {shape[1:]} pass the limit of {MAX_PIXELS:,} pixels")
    if len(shape) == 3:
        return lambda row: row[..., None]
    if shape[3] in _CHANNEL_COUNTS:
        return lambda row: row
    if shape[1] in _CHANNEL_COUNTS:
        return lambda row: np.moveaxis(row, 0, -1)
    raise InputError(
        f"images need 1, 3 or 4 channels, first or last, not shape {shape}; save volumes as NIfTI"
    )


def _value_range(dtype: np.dtype, reading: Reading) -> tuple[Pair, bool]:
    """From the flags or the array's type, never from its values; and whether it is a window."""
    if dtype.kind not in "buif":
        raise InputError(f"images must be numbers, not {dtype}")
    preparation = preparation_of(reading)
    if declared := preparation.value_range or preparation.window_range:
        flagged = any(reading.get(flag) is not None for flag in ("value_range", "window"))
        # A range that a model stores for floats or for 12 bits says nothing of 8-bit pixels.
        if flagged or dtype != np.uint8 or (declared[0] >= 0 and 1 < declared[1] <= 255):
            return declared, preparation.value_range is None
    if dtype.kind in "bf":
        return (0, 1), False
    return (0, 65535 if (dtype.kind, dtype.itemsize) == ("u", 2) else 255), False
