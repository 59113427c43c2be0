"""Images in an array, in memory or in an .npz file."""

import dataclasses
import itertools
import logging
import pathlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from PIL import Image

from vpntk_jax.data.base import ImageSource, Rows
from vpntk_jax.data.classes import label_names
from vpntk_jax.data.npz import Npz
from vpntk_jax.data.pictures import MAX_PIXELS, array_picture
from vpntk_jax.errors import InputError

ValueRange = tuple[float, float]

_CHANNEL_COUNTS = (1, 3, 4)

_log = logging.getLogger(__name__)


def from_arrays(
    images: np.ndarray, labels: np.ndarray | None, value_range: ValueRange | None
) -> ImageSource:
    try:
        images = np.asarray(images)  # A memory map stays on disk.
    except ValueError as error:
        raise InputError("images in an array must have one size; a folder may mix sizes") from error
    return _source(lambda: images, images.shape, images.dtype, labels, value_range)


def from_npz(
    path: pathlib.Path,
    value_range: ValueRange | None,
    label_key: str | None,
    person_key: str | None,
) -> ImageSource:
    file = Npz(path)
    shape, dtype = file.layout("images")
    source = _source(lambda: file.rows("images"), shape, dtype, file.labels(label_key), value_range)
    persons = label_names(file.whole(person_key), shape[0]) if person_key else None
    return dataclasses.replace(source, persons=persons)


def _source(
    rows: Callable[[], Iterable[np.ndarray]],
    shape: tuple[int, ...],
    dtype: np.dtype,
    labels: np.ndarray | None,
    declared_range: ValueRange | None,
) -> ImageSource:
    channels_last = _channel_mover(shape)
    low, high = _value_range(dtype, declared_range)
    count = shape[0]

    def read(wanted: Rows) -> Iterator[Image.Image | None]:
        chosen = itertools.compress(rows(), np.isin(np.arange(count), wanted))
        return (array_picture(channels_last(row), (low, high)) for row in chosen)

    def check() -> None:
        not_finite = outside = flat = 0
        tolerance = (high - low) / 100
        for row in rows():
            least, most = float(row.min()), float(row.max())
            if not np.isfinite([least, most]).all():
                not_finite += 1
            else:
                outside += least < low - tolerance or most > high + tolerance
                flat += most <= low + tolerance
        if not_finite == count:
            raise InputError("every image holds NaN or infinite values")
        if outside > count / 2 or flat == count:
            raise InputError(
                f"the images' values do not fit the range {low:g} to {high:g}; "
                "declare theirs with --value_range=LOW,HIGH"
            )
        if outside:
            _log.warning("Clipping %d images to the range %g to %g", outside, low, high)
        if not_finite:
            _log.warning("Leaving out %d images that hold NaN or infinite values", not_finite)

    return ImageSource(
        names=[str(row) for row in range(count)],
        labels=label_names(labels, count),
        read=read,
        check=check,
    )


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
    raise InputError(f"images need 1, 3 or 4 channels, first or last, not shape {shape}")


def _value_range(dtype: np.dtype, declared: ValueRange | None) -> ValueRange:
    """Follows from the flag or the array's type, never from the values, which are private."""
    if dtype.kind not in "buif":
        raise InputError(f"images must be numbers, not {dtype}")
    if declared is None:
        if dtype.kind in "bf":
            return 0, 1
        return 0, 65535 if (dtype.kind, dtype.itemsize) == ("u", 2) else 255
    if len(declared) != 2 or not (np.isfinite(declared).all() and declared[0] < declared[1]):
        raise InputError(f"value_range must be LOW,HIGH with LOW below HIGH, not {declared}")
    return declared
