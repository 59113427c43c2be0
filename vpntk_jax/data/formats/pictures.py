"""From one image file or array to pixels of the public size.

Nothing here looks at a second image, so removing one image cannot change another.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from jaxtyping import Float, UInt8
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, TiffImagePlugin

from vpntk_jax.data.preparation import Pair, Preparation

Content = str | os.PathLike[str] | IO[bytes]

MAX_PIXELS = 64_000_000
# Keys of a picture's `info`; not text, so that no PNG's own can pass for them.
VALUES, RANGE, SIZE = (-1, 0), (-1, 1), (-1, 2)

_HUGE = 2**24  # Pixels; such pictures are decoded one at a time.
_STRIP = 2**20  # Pixels that are converted at a time.
# Pillow knows these, but they are no pictures, or it would run another program on them.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AS_STORED = Preparation()
_one_huge_picture = threading.Lock()

# Pillow's 1 MB is less than a printer's colour profile.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**25)
# Pillow opens a deep WhiteIsZero TIFF only if it is unsigned and little-endian.
for _key, _modes in list(TiffImagePlugin.OPEN_INFO.items()):
    if _key[1] == 1 and _key[4] == (16,):
        TiffImagePlugin.OPEN_INFO.setdefault((_key[0], 0, *_key[2:]), _modes)


class UnreadableImage(Exception):
    """The message says why, without the file's name."""


class PastLimit(UnreadableImage):
    pass


@functools.cache
def suffixes() -> frozenset[str]:
    known = Image.registered_extensions().items()
    return frozenset(suffix for suffix, name in known if name in (*_formats(), "MPO"))


@contextlib.contextmanager
def unreadable_on_error() -> Iterator[None]:
    """Decoders raise errors of any type on a damaged file."""
    try:
        yield
    except (UnreadableImage, MemoryError, ImportError):
        raise
    except FileNotFoundError as error:
        raise UnreadableImage("no such file") from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except Exception as error:
        raise UnreadableImage(" ".join(str(error).split()) or type(error).__name__) from error


def require_few_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PastLimit(f"more than the limit of {MAX_PIXELS:,} pixels")


def is_picture(content: Content) -> bool:
    with contextlib.suppress(UnreadableImage), unreadable_on_error():
        Image.open(content, formats=_formats()).close()
        return True
    return False


def open_picture(
    content: Content, preparation: Preparation = _AS_STORED, least: int | None = None
) -> Image.Image:
    """Decodes a file to upright 8-bit grey or RGB, with transparent parts on white.

    With `least`, a JPEG or a huge picture may come smaller, but with no side below that.
    """
    with unreadable_on_error(), Image.open(content, formats=_formats()) as file:
        require_few_pixels(*(size := file.size))
        if least:
            file.draft(None, (least, least))
        huge = file.width * file.height > _HUGE
        with _one_huge_picture if huge else contextlib.nullcontext():
            picture = _deep_picture(file, content, preparation) or file
            factor = max(min(file.size) // (4 * least), 1) if huge and least else 1
            picture = _on_white(picture, factor)
            turn, picture.info[SIZE] = _turn(file), size
            return picture if turn is None else picture.transpose(turn)


def array_picture(
    values: np.ndarray, value_range: Pair, *, invert: bool = False, window: bool = False
) -> Image.Image | None:
    """An height × width (× channel) array as a picture, clipped to its range; None if not finite.

    Its `info` tells the checks how the values fit the range, unless that is a `window`, which
    is meant to clip.
    """
    extremes = float(values.min()), float(values.max())
    if not np.isfinite(extremes).all():
        return None
    low, high = value_range
    pixels = values
    if values.dtype != np.uint8 or (low, high) != (0, 255):
        pixels, step = np.empty(values.shape, np.uint8), max(_STRIP // values.shape[1], 1)
        for top in range(0, len(values), step):
            strip = values[top : top + step].astype(np.float64).clip(low, high)
            pixels[top : top + step] = np.rint((strip - low) * (255 / (high - low)))
    pixels = 255 - pixels if invert else pixels
    picture = _on_white(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
    picture.info = {VALUES: extremes} if window else {VALUES: extremes, RANGE: value_range}
    return picture


def square_pixels(
    picture: Image.Image, size: int, channels: int, framing: str = "crop"
) -> UInt8[np.ndarray, "size size channel"]:
    mode, bicubic = "L" if channels == 1 else "RGB", Image.Resampling.BICUBIC
    picture = picture if picture.mode == mode else picture.convert(mode)
    if picture.size == (size, size):
        square = picture
    elif framing == "crop":
        square = ImageOps.fit(picture, (size, size), bicubic)
    elif framing == "stretch":
        square = picture.resize((size, size), bicubic)
    else:
        width, height = (max(round(side * size / max(picture.size)), 1) for side in picture.size)
        corner = (size - width) // 2, (size - height) // 2
        square = Image.new(mode, (size, size))
        square.paste(picture.resize((width, height), bicubic), corner)
    return np.asarray(square).reshape(size, size, channels)


def to_signed(pixels: UInt8[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """From 0..255 to the models' range, [−1, 1]."""
    return pixels.astype(np.float32) / 127.5 - 1


def to_pixels(images: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return np.rint((images + 1) * 127.5).clip(0, 255).astype(np.uint8)


@functools.cache
def _formats() -> tuple[str, ...]:
    Image.init()
    usual = ("JPEG", "PNG")  # Pillow tries them in turn.
    return (*usual, *(name for name in Image.ID if name not in (*usual, *_NOT_PICTURES)))


def _turn(file: Image.Image) -> Image.Transpose | None:
    """Not by `exif_transpose`, which writes the tags again and fails on any odd one."""
    try:
        return _UPRIGHT.get(file.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError):
        return None


def _deep_picture(file: Any, content: Content, preparation: Preparation) -> Image.Image | None:
    """A file of more than 8 bits, which Pillow's own conversion would clip; else None."""
    declared = preparation.value_range or preparation.window_range
    tags = getattr(file, "tag_v2", {})
    if file.mode.startswith(("I", "F")):
        values = np.asarray(file)
    elif declared and file.mode in ("RGB", "RGBA") and ";16" in str([t.args for t in file.tile]):
        values = _deep_colour(file, content)
    else:
        return None
    bits = tags.get(ExifTags.Base.BitsPerSample, (32 if file.mode in ("I", "F") else 16,))[0]
    bits = 16 if file.format == "PPM" and file.mode == "I" else bits
    if declared is None and bits > 16:
        raise ValueError("32-bit pixels have no known range; declare it with --value_range")
    low = -(2 ** (bits - 1)) if tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 2 else 0
    picture = array_picture(
        values,
        declared or (low, low + 2**bits - 1),
        invert=tags.get(ExifTags.Base.PhotometricInterpretation) == 0,
        window=declared is not None and preparation.value_range is None,
    )
    if picture is None:
        raise ValueError("it holds NaN or infinite values")
    return picture


def _deep_colour(file: Any, content: Content) -> np.ndarray:
    """Pillow keeps each 16-bit colour's high byte; told the other byte order, it gives the low."""

    def swapped(raw_mode: str) -> str:
        return raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")

    high = np.asarray(file)[..., :3].astype(np.uint16)
    with Image.open(content, formats=[file.format]) as again:
        again.tile = [
            tile._replace(args=swapped(a) if isinstance(a, str) else (swapped(a[0]), *a[1:]))
            for tile in again.tile
            if (a := tile.args)
        ]
        return high << 8 | np.asarray(again)[..., :3]


def _on_white(picture: Image.Image, factor: int = 1) -> Image.Image:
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
    whole.info = {key: picture.info[key] for key in (VALUES, RANGE) if key in picture.info}
    return whole
