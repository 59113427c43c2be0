"""From one image file or array to pixels of the public size.

Nothing here looks at a second image, so removing one image cannot change another.
"""

import os
from typing import IO

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageOps

MAX_PIXELS = 64_000_000
SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")

_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")


class UnreadableImage(Exception):
    """The message says why, without the file's name."""


def open_picture(path: str | os.PathLike[str] | IO[bytes]) -> Image.Image:
    """Decodes a file to upright 8-bit grey or RGB, with transparent parts on white."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
            return _to_eight_bits(ImageOps.exif_transpose(picture))
    except FileNotFoundError as error:
        raise UnreadableImage("no such file") from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImage(str(error)) from error


def array_picture(values: np.ndarray, value_range: tuple[float, float]) -> Image.Image | None:
    """An height × width × channel array as a picture, clipped to its range; None if not finite."""
    if not np.isfinite(values).all():
        return None
    low, high = value_range
    levels = np.rint((values.astype(np.float64).clip(low, high) - low) * (255 / (high - low)))
    pixels = levels.astype(np.uint8)
    return _to_eight_bits(Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))


def square_pixels(
    picture: Image.Image, size: int, channels: int
) -> UInt8[np.ndarray, "size size channel"]:
    """The central square, resized."""
    picture = picture.convert("L" if channels == 1 else "RGB")
    square = ImageOps.fit(picture, (size, size), Image.Resampling.BICUBIC)
    return np.asarray(square).reshape(size, size, channels)


def to_signed(pixels: UInt8[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """From 0..255 to the models' range, [−1, 1]."""
    return pixels.astype(np.float32) / 127.5 - 1


def to_pixels(images: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return np.rint((images + 1) * 127.5).clip(0, 255).astype(np.uint8)


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no known range; save it with 8 or 16 bits")
    if picture.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
        return Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "L" else picture.convert("RGB")
