"""From one image's values to an 8-bit picture, grey or RGB."""

import numpy as np
from PIL import Image

from vpntk_jax.data.preparation import Pair, Preparation

# Keys of a picture's `info`; not text, so that no PNG's own can pass for them.
VALUES, RANGE, SIZE, REMARKS = ((-1, key) for key in range(4))

_STRIP = 2**20  # Pixels that are converted at a time.


def array_picture(
    values: np.ndarray, value_range: Pair, *, invert: bool = False, window: bool = False
) -> Image.Image | None:
    """An height × width (× channel) array as a picture, clipped to its range; None if not finite.

    Its `info` tells the checks how the values fit the range, unless that is a `window`, which
    is meant to clip.
    """
    fourth = values[..., 3] if values.shape[2:] == (4,) else None
    values = values if fourth is None else values[..., :3]
    extremes = float(values.min()), float(values.max())
    if not np.isfinite(extremes).all() or (fourth is not None and not np.isfinite(fourth).all()):
        return None
    pixels = to_levels(values, value_range)
    pixels = 255 - pixels if invert else pixels
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    picture.info = {VALUES: extremes} if window else {VALUES: extremes, RANGE: value_range}
    if fourth is None:
        return picture
    return with_fourth(picture, to_levels(fourth, value_range))


def to_levels(values: np.ndarray, value_range: Pair) -> np.ndarray:
    low, high = value_range
    if values.dtype == np.uint8 and (low, high) == (0, 255):
        return values
    pixels, step = np.empty(values.shape, np.uint8), max(_STRIP // values.shape[1], 1)
    for top in range(0, len(values), step):
        strip = values[top : top + step].astype(np.float64).clip(low, high)
        pixels[top : top + step] = np.rint((strip - low) * (255 / (high - low)))
    return pixels


def with_fourth(picture: Image.Image, fourth: np.ndarray) -> Image.Image:
    """A channel of unknown meaning is alpha if it is even, or more often opaque than partly so."""
    opaque, clear = np.count_nonzero(fourth == 255), np.count_nonzero(fourth == 0)
    if 2 * opaque > fourth.size - clear or fourth.min() == fourth.max() > 0:
        return with_alpha(picture, fourth)
    return remarked(picture, "the fourth channel is no alpha, and only the first three are read")


def with_alpha(picture: Image.Image, alpha: np.ndarray) -> Image.Image:
    picture.putalpha(Image.fromarray(alpha))
    return on_white(picture)


def on_white(picture: Image.Image, factor: int = 1) -> Image.Image:
    """Grey or RGB, smaller by `factor`. In strips, so that a huge picture is never copied whole."""
    picture.load()
    if factor == 1 and picture.mode in ("L", "RGB") and not picture.has_transparency_data:
        return picture
    mode = "L" if picture.mode == "L" and not picture.has_transparency_data else "RGB"
    whole = Image.new(mode, (-(-picture.width // factor), -(-picture.height // factor)))
    step = max(_STRIP // picture.width // factor, 1) * factor
    for top in range(0, picture.height, step):
        strip = picture.crop((0, top, picture.width, min(top + step, picture.height)))
        if picture.has_transparency_data:
            white = Image.new("RGBA", strip.size, "white")
            strip = Image.alpha_composite(white, strip.convert("RGBA"))
        whole.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    whole.info = {key: picture.info[key] for key in (VALUES, RANGE, REMARKS) if key in picture.info}
    return whole


def deep_picture(
    values: np.ndarray, own: Pair | None, preparation: Preparation, invert: bool = False
) -> Image.Image:
    """From a file of more than 8 bits, whose type has the range `own`, if any."""
    declared = preparation.value_range or preparation.window_range
    if (value_range := declared or own) is None:
        raise ValueError(
            f"{values.dtype.name} pixels have no known range; declare it with --value_range"
        )
    window = declared is not None and preparation.value_range is None
    if (picture := array_picture(values, value_range, invert=invert, window=window)) is None:
        raise ValueError("it holds NaN or infinite values")
    return picture


def remarked(picture: Image.Image, *remarks: str) -> Image.Image:
    """Notes what the checks should say of this file."""
    picture.info[REMARKS] = (*picture.info.get(REMARKS, ()), *remarks)
    return picture
