"""What the readers of DICOM and NIfTI share: a header, and values to grey levels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from vpntk_jax.data.formats.faults import require_few_pixels
from vpntk_jax.data.formats.levels import array_picture
from vpntk_jax.data.preparation import Pair


class Header(NamedTuple):
    slices: int | None = None  # None for a file that is one image.
    tags: Mapping[str, str | None] = {}  # None for one that holds no text.
    patient: str | None = None
    # Digests of the patient's issuer, name and date of birth, where the file tells them.
    identity: tuple[bytes | None, ...] = ()
    volumes: int = 1
    oriented: bool = True
    left_out: str | None = None  # What the file is instead of an example, in the plural.


def own_range(values: np.ndarray) -> Pair:
    """From the least finite value to the greatest, for a scan that has no window."""
    finite = np.isfinite(values) if values.dtype.kind == "f" else np.True_
    if not values.size or not finite.any():
        return 0, 1
    if finite.all():
        low, high = float(values.min()), float(values.max())
    else:
        low = float(values.min(initial=np.inf, where=finite))
        high = float(values.max(initial=-np.inf, where=finite))
    return low, high if high > low else low + max(1, abs(low))


def windowed(values: np.ndarray, shown: Pair, invert: bool = False) -> Image.Image:
    """NaN marks what lies outside a mask, and is shown as the lowest value."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        values = np.nan_to_num(values, nan=shown[0])
    picture = array_picture(values, shown, invert=invert, window=True)
    assert picture is not None
    return picture


def with_square_pixels(picture: Image.Image, tall: float, wide: float) -> Image.Image:
    """Stretches the side along which the pixels are longer."""
    least = min(tall, wide)
    size = round(picture.width * wide / least), round(picture.height * tall / least)
    require_few_pixels(*size)
    return picture.resize(size, Image.Resampling.BICUBIC)
