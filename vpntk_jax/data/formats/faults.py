"""Why a file cannot be read, and the limits that are checked before its pixels are."""

import contextlib
import math
from collections.abc import Iterator
from typing import IO

from PIL import Image

MAX_PIXELS = 64_000_000
MAX_SLICES = 4096
MAX_VOXELS = 2**29
MAX_BYTES = 2**31  # Of one file's pixels, unpacked.

CUT_SHORT = "it is cut short, and holds fewer pixels than its header says"

_CHUNK = 2**24


class UnreadableImage(Exception):
    """The message says why, without the file's name."""


class PastLimit(UnreadableImage):
    def __init__(self, limit: int, what: str):
        super().__init__(f"more than the limit of {limit:,} {what}")


@contextlib.contextmanager
def unreadable_on_error() -> Iterator[None]:
    """Decoders raise errors of any type on a damaged file."""
    try:
        yield
    except (UnreadableImage, MemoryError, ImportError):
        raise
    except FileNotFoundError as error:
        raise UnreadableImage("no such file") from error
    except EOFError as error:
        raise UnreadableImage(CUT_SHORT) from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except Image.DecompressionBombError as error:
        raise PastLimit(MAX_PIXELS, "pixels") from error
    except Exception as error:
        raise UnreadableImage(" ".join(str(error).split()) or type(error).__name__) from error


def require_few_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PastLimit(MAX_PIXELS, "pixels")


def require_small_volume(width: int, height: int, slices: int, bytes_each: float) -> None:
    if min(width, height, slices) < 1:
        raise UnreadableImage("it has no pixels")
    require_few_pixels(width, height)
    if slices > MAX_SLICES:
        raise PastLimit(MAX_SLICES, "slices")
    if (voxels := math.prod((width, height, slices))) > MAX_VOXELS:
        raise PastLimit(MAX_VOXELS, "voxels")
    if voxels * bytes_each > MAX_BYTES:
        raise PastLimit(MAX_BYTES, "bytes of pixels")


def read_at_most(stream: IO[bytes], count: int) -> bytearray:
    """Takes the memory of what is there, where `read` would take what a header promised."""
    content = bytearray()
    while chunk := stream.read(min(_CHUNK, count - len(content))):
        content += chunk
    return content
