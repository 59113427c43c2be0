"""From one image file or array to pixels of the public size.

Nothing here looks at a second image, so removing one image cannot change another.
"""

import contextlib
import functools
import os
import threading
from typing import IO, Any

import numpy as np
from jaxtyping import Float, UInt8
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from vpntk_jax.data.formats.faults import (
    UnreadableImage,
    require_few_pixels,
    unreadable_on_error,
)
from vpntk_jax.data.formats.levels import (
    SIZE,
    deep_picture,
    on_white,
    remarked,
)
from vpntk_jax.data.preparation import Preparation

Content = str | os.PathLike[str] | IO[bytes]

_HUGE = 2**24  # Pixels; such pictures are decoded one at a time.
_ANIMATED = ("AVIF", "GIF", "PNG", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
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
_FAINT = "the alpha channel leaves it faint all over; if it is a stain, save the file as TIFF"
_FRAMES = "only the first of several frames is read"
_AS_STORED = Preparation()
_one_huge_picture = threading.Lock()

# Pillow's 1 MB is less than a printer's colour profile.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**25)


@functools.cache
def suffixes() -> frozenset[str]:
    known = Image.registered_extensions().items()
    return frozenset(suffix for suffix, name in known if name in (*_formats(), "MPO"))


def is_picture(content: Content) -> bool:
    with contextlib.suppress(UnreadableImage), unreadable_on_error(), _stream(content) as stream:
        return _is_tiff(stream) or bool(Image.open(stream, formats=_formats()))
    return False


def open_picture(
    content: Content, preparation: Preparation = _AS_STORED, least: int | None = None
) -> Image.Image:
    """Decodes a file to upright 8-bit grey or RGB, with transparent parts on white.

    With `least`, a JPEG or a huge picture may come smaller, but with no side below that.
    """
    with unreadable_on_error(), _stream(content) as stream:
        if _is_tiff(stream):
            from vpntk_jax.data.formats.tiff import Tiff  # Its codecs are slow to import.

            tiff = Tiff(stream, preparation)
            with _in_turn(*tiff.size):
                picture, turn = tiff.picture(), _UPRIGHT.get(tiff.orientation)
                return _finished(on_white(picture, _shrinking(picture, least)), tiff.size, turn)
        file = Image.open(stream, formats=_formats())
        require_few_pixels(*(size := file.size))
        has_more = file.format in _ANIMATED and getattr(file, "is_animated", False)
        if least and min(size) >= 2 * least:
            file.draft(None, (least, least))
        with _in_turn(*file.size):
            picture = _deep_picture(file, stream, preparation) or file
            picture = on_white(picture, _shrinking(picture, least))
            remarked(picture, *[_FAINT] * _is_faint(file), *[_FRAMES] * has_more)
            return _finished(picture, size, _turn(file))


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


def to_signed(pixels: Any) -> Any:
    """From 0..255 to the models' range, [−1, 1], in NumPy or in JAX."""
    return pixels.astype(np.float32) / 127.5 - 1


def to_pixels(images: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return np.rint((images + 1) * 127.5).clip(0, 255).astype(np.uint8)


@functools.cache
def _formats() -> tuple[str, ...]:
    Image.init()
    usual = ("JPEG", "PNG")  # Pillow tries them in turn.
    return (*usual, *(name for name in Image.ID if name not in (*usual, *_NOT_PICTURES)))


def _stream(content: Content) -> contextlib.AbstractContextManager[IO[bytes]]:
    if isinstance(content, str | os.PathLike):
        return open(content, "rb")
    return contextlib.nullcontext(content)


def _is_tiff(stream: IO[bytes]) -> bool:
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    return start in _TIFF_STARTS


def _in_turn(width: int, height: int) -> contextlib.AbstractContextManager[object]:
    return _one_huge_picture if width * height > _HUGE else contextlib.nullcontext()


def _is_faint(file: Image.Image) -> bool:
    least, most = file.getchannel("A").getextrema() if file.mode == "RGBA" else (0, 0)
    return least != most and most < 128  # type: ignore[operator]


def _shrinking(picture: Image.Image, least: int | None) -> int:
    huge = picture.width * picture.height > _HUGE
    return max(min(picture.size) // (4 * least), 1) if huge and least else 1


def _finished(
    picture: Image.Image, size: tuple[int, int], turn: Image.Transpose | None
) -> Image.Image:
    picture.info[SIZE] = size
    return picture if turn is None else picture.transpose(turn)


def _turn(file: Image.Image) -> Image.Transpose | None:
    """Not by `exif_transpose`, which writes the tags again and fails on any odd one."""
    try:
        return _UPRIGHT.get(file.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError):
        return None


def _deep_picture(file: Any, stream: IO[bytes], preparation: Preparation) -> Image.Image | None:
    """A file of more than 8 bits, which Pillow's own conversion would clip; else None."""
    if file.mode.startswith(("I", "F")):
        sixteen = file.mode.startswith("I;16") or (file.format, file.mode) == ("PPM", "I")
        return deep_picture(np.asarray(file), (0, 65535) if sixteen else None, preparation)
    declared = preparation.value_range or preparation.window_range
    if declared and file.mode in ("RGB", "RGBA") and ";16" in str([t.args for t in file.tile]):
        return deep_picture(_deep_colour(file, stream), None, preparation)
    return None


def _deep_colour(file: Any, stream: IO[bytes]) -> np.ndarray:
    """Pillow keeps each 16-bit colour's high byte; told the other byte order, it gives the low."""

    def swapped(raw_mode: str) -> str:
        return raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")

    high = np.asarray(file)[..., :3].astype(np.uint16)
    with Image.open(stream, formats=[file.format]) as again:
        again.tile = [
            tile._replace(args=swapped(a) if isinstance(a, str) else (swapped(a[0]), *a[1:]))
            for tile in again.tile
            if (a := tile.args)
        ]
        return high << 8 | np.asarray(again)[..., :3]
