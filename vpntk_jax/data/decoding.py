"""Decodes in threads, and keeps small pixels in a bounded memory so that it need do so only once.

An image's pixels depend on its content, the shape and the preparation alone: not on its row, its
thread, or whether they were kept.
"""

import collections
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from PIL import Image

from vpntk_jax.data.formats.faults import UnreadableImage
from vpntk_jax.data.formats.levels import RANGE, REMARKS, SIZE, VALUES
from vpntk_jax.data.formats.pictures import square_pixels
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.errors import InputError
from vpntk_jax.runtime.progress import progress
from vpntk_jax.runtime.threads import in_threads

Indices = Int[np.ndarray, "row"]  # Ascending.
Shape = tuple[int, int]  # Size and channels.
# Takes the side below which it may not shrink the picture, if it may at all. It gives None for an
# image that must add nothing, or raises `UnreadableImage`.
Decode = Callable[[int | None], Image.Image | None]
# Runs in one thread and in order, as a stream needs; what it yields runs in any thread.
Fetch = Callable[[Indices], Iterable[Decode]]

MAX_KEPT_BYTES = 2**30

# What the checks need to know of one image. `values` and `range` are NaN for 8-bit files.
LOOK = np.dtype(
    [
        ("readable", "?"),
        ("brightest", "u1"),
        ("contrast", "u1"),
        ("white", "f2"),  # The share of its pixels.
        ("cropped", "f4"),
        ("side", "i4"),  # The shorter one, before any shrinking.
        ("content", "V32"),  # Equal for exact copies alone.
        ("digest", "i8"),  # Of the thumbnail, so equal for a copy that lost its margins too.
        ("values", "f8", 2),
        ("range", "f8", 2),
    ]
)

_DRAFT_SIDE = 256  # One side for all shapes up to it, so that they can share a decode.
_SMALL_SIDE = 64  # Shapes up to this are kept unasked.
_THUMBNAIL = (32, 3)
_ENTRY_BYTES = 320  # Python's own, for each kept array.


class Decoder:
    def __init__(
        self,
        origin: str,
        names: Sequence[str],
        fetch: Fetch,
        preparation: Preparation,
        skip_unreadable: bool,
    ):
        self.origin, self.names, self.preparation = origin, names, preparation
        self.problems: dict[int, str] = {}
        self.remarks: dict[int, Sequence[str]] = {}  # On files that could be read.
        self.said: set[str] = set()
        self.kept_bytes, self.room = 0, MAX_KEPT_BYTES
        self._fetch, self._skip_unreadable = fetch, skip_unreadable
        self._squares: dict[Shape, dict[int, np.ndarray]] = {}
        self._wholes: dict[int, np.ndarray] = {}  # Pictures that are smaller than their squares.
        self._looks, self._looked = np.zeros(len(names), LOOK), np.zeros(len(names), bool)

    def keep(self, shapes: Iterable[Shape]) -> None:
        self._squares = {shape: {} for shape in shapes} | self._squares

    def pictures(self, rows: Indices) -> Iterator[Image.Image | None]:
        for row, decode in zip(rows.tolist(), self._fetch(rows), strict=True):
            yield self._attempt(row, decode, None, self._skip_unreadable)

    def squares(self, rows: Indices, shape: Shape) -> Iterator[np.ndarray | None]:
        if shape[0] <= _SMALL_SIDE:
            self.keep([shape])
        kept = self._squares.get(shape, {})
        missing = [row not in kept and row not in self._wholes for row in rows.tolist()]
        decodes = iter(self._fetch(rows[np.array(missing, bool)]))
        jobs = (
            functools.partial(self._square, row, next(decodes) if absent else None, shape)
            for row, absent in zip(rows.tolist(), missing, strict=True)
        )
        # Threads cost more than copying a small square.
        worth_threads = any(missing) or shape[0] > _SMALL_SIDE
        for square in in_threads(jobs) if worth_threads else (job() for job in jobs):
            yield None if square is None else np.broadcast_to(square, (shape[0], *shape))

    def looks(self, rows: Indices) -> np.ndarray:
        """One `LOOK` for each row. It fills `problems` and `remarks`, and refuses nothing."""
        fresh = rows[~self._looked[rows]]
        if len(fresh):
            self.keep([] if self._squares else [_THUMBNAIL])
            pairs = zip(fresh.tolist(), self._fetch(fresh), strict=True)
            jobs = (functools.partial(self._look, *pair) for pair in pairs)
            collections.deque(progress(in_threads(jobs), "Checking files", len(fresh)), 0)
        return self._looks[rows]

    def _square(self, row: int, decode: Decode | None, shape: Shape) -> np.ndarray | None:
        if decode is not None:
            picture = self._attempt(row, decode, self._least(shape), self._skip_unreadable)
            return None if picture is None else self._framed_and_kept(row, picture, shape)
        if (whole := self._wholes.get(row)) is None:
            return self._squares[shape][row]
        if whole.shape == (shape[0], *shape):
            return whole
        return self._framed(Image.fromarray(whole), shape)

    def _look(self, row: int, decode: Decode) -> None:
        picture = self._attempt(row, decode, self._least(_THUMBNAIL), skip=True)
        if picture is not None:
            picture = _grey_if_so(picture)
            small = self._framed_and_kept(row, picture, _THUMBNAIL)
            if self.preparation.framing == "pad":  # The bars would pass for contrast.
                small = square_pixels(picture, *_THUMBNAIL, "stretch")
            planes = np.ascontiguousarray(small.reshape(-1, small.shape[-1]).T)
            brightest, darkest = planes.max(axis=1), planes.min(axis=1)
            thumbnail = hashlib.sha256(planes[0])
            thumbnail.update(planes[-1])  # Apart, each is too short to make threads change turns.
            self._looks[row] = (
                True,
                brightest.max(),
                (brightest - darkest).max(),
                np.count_nonzero(planes == 255) / planes.size,
                1 - min(picture.size) / max(picture.size),
                min(picture.info.get(SIZE, picture.size)),
                _content(picture, self._wholes.get(row)),
                int.from_bytes(thumbnail.digest()[:8], signed=True),
                picture.info.get(VALUES, np.nan),
                picture.info.get(RANGE, np.nan),
            )
            if remarks := picture.info.get(REMARKS):
                self.remarks[row] = remarks
        self._looked[row] = True

    def _attempt(
        self, row: int, decode: Decode, least: int | None, skip: bool
    ) -> Image.Image | None:
        try:
            return decode(least)
        except UnreadableImage as error:
            self.problems[row] = str(error)
            if skip:
                return None
            raise InputError(f"cannot read {self.names[row]} in {self.origin}: {error}") from error

    def _framed_and_kept(self, row: int, picture: Image.Image, shape: Shape) -> np.ndarray:
        square = self._framed(picture, shape)
        shapes = [s for s in self._squares if self._least(s) == self._least(shape)]
        area, bands = sum(size**2 for size, _ in shapes), len(picture.getbands())
        # Below the draft's side it cannot have been shrunk, so it serves every shape.
        if min(picture.size) < _DRAFT_SIDE and picture.width * picture.height <= area:
            if row not in self._wholes and self._has_room(picture.width * picture.height * bands):
                self._wholes[row] = np.asarray(picture)
            return square
        for size, channels in sorted(shapes):
            kept = self._squares[size, channels]
            if row not in kept and self._has_room(size**2 * min(channels, bands)):
                same = (size, channels) == shape
                kept[row] = square if same else self._framed(picture, (size, channels))
        return square

    def _framed(self, picture: Image.Image, shape: Shape) -> np.ndarray:
        """A grey picture keeps its one channel until it is read."""
        channels = 1 if picture.mode == "L" else shape[1]
        return square_pixels(picture, shape[0], channels, self.preparation.framing)

    def _has_room(self, size: int) -> bool:
        """Takes the room, if there is any."""
        if self.kept_bytes + size + _ENTRY_BYTES > self.room:
            return False
        self.kept_bytes += size + _ENTRY_BYTES
        return True

    def _least(self, shape: Shape) -> int | None:
        return max(shape[0], _DRAFT_SIDE) if self.preparation.draft else None


def _grey_if_so(picture: Image.Image) -> Image.Image:
    """RGB with three equal planes gives the same squares as one plane, at a third of the cost."""
    if picture.mode != "RGB":
        return picture
    centre: Any = picture.getpixel((picture.width // 2, picture.height // 2))
    if len(set(centre)) > 1:
        return picture
    red = picture.tobytes("raw", "R")
    if any(picture.tobytes("raw", band) != red for band in "GB"):
        return picture
    grey = Image.frombytes("L", picture.size, red)
    grey.info = picture.info
    return grey


def _content(picture: Image.Image, pixels: np.ndarray | None) -> bytes:
    """SHA-256 of the mode, size and pixels. `pixels` saves a copy, where they are at hand."""
    digest = hashlib.sha256(f"{picture.mode} {picture.size} ".encode())
    digest.update(picture.tobytes() if pixels is None else pixels.data)
    return digest.digest()
