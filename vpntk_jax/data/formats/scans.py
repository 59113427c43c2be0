"""What the readers of DICOM and NIfTI share: a header, limits, and values to grey levels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from vpntk_jax.data.formats.pictures import PastLimit, array_picture, require_few_pixels
from vpntk_jax.data.preparation import Pair

MAX_SLICES = 4096
MAX_VOXELS = 2**29


class Header(NamedTuple):
    slices: int | None = None  # None for a file that is one image.
    tags: Mapping[str, str] = {}
    patient: str | None = None
    volumes: int = 1


def require_small_volume(width: int, height: int, slices: int) -> None:
    if min(width, height, slices) < 1:
        raise ValueError("it has no pixels")
    require_few_pixels(width, height)
    if slices > MAX_SLICES:
        raise PastLimit(f"more than the limit of {MAX_SLICES:,} slices")
    if width * height * slices > MAX_VOXELS:
        raise PastLimit(f"more than the limit of {MAX_VOXELS:,} voxels")


def own_range(values: np.ndarray) -> Pair:
    """From the least finite value to the greatest, for a scan that has no window."""
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    return low, high if high > low else low + max(1, abs(low))


def windowed(values: np.ndarray, shown: Pair, invert: bool = False) -> Image.Image:
    """NaN marks what lies outside a mask, and is shown as the lowest value."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=shown[0])
    picture = array_picture(values, shown, invert=invert, window=True)
    assert picture is not None
    return picture
