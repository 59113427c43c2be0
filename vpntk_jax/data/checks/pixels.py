"""Whether the images, as they are read, still show something."""

from collections.abc import Iterator, Sequence

import numpy as np

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.checks.survey import NEARLY_ALL
from vpntk_jax.errors import listed

_BLACK, _FLAT = 20, 2  # Levels, of 255.
_SOME_BLANK, _MOST_BLANK = 0.1, 0.5
_MUCH_CROPPED, _HALF_CROPPED = 0.3, 0.5  # A 4:3 photograph loses less than the first.
_WASHED_OUT = 0.7  # Of the pixels. A CT slice in a lung window stays below it.


def pixel_concerns(source: ImageSource, persons: Sequence[str] | None) -> Iterator[Concern]:
    looks = source.decoder.looks(source.rows)
    (rows,) = np.nonzero(looks["readable"])
    if not len(rows):
        return
    looks, files = looks[rows], source.files or source.names
    blank = (looks["brightest"] <= _BLACK) | (looks["contrast"] <= _FLAT)
    counted = f"{blank.sum():,} of {len(rows):,} images are black or flat as they are read"
    sliced = list(files) != list(source.names)  # Many volumes end in empty slices.
    if blank.mean() >= NEARLY_ALL or (blank.mean() > _MOST_BLANK and not sliced):
        yield Concern(f"{counted}; see `vpntk preview`, and set --value_range or --window", "grave")
    elif blank.mean() >= _SOME_BLANK:
        yield Concern(f"{counted}: {listed([source.names[row] for row in rows[blank]], 3)}")
    yield from _window_concerns(source, looks)
    yield from _crop_concerns(source, float(np.median(looks["cropped"])))
    if persons is not None:
        yield from _shared_images(source, persons, rows[~blank], looks["content"][~blank])


def _window_concerns(source: ImageSource, looks: np.ndarray) -> Iterator[Concern]:
    if np.isnan(looks["values"]).all():
        if source.reading.get("window") is not None:
            yield Concern("--window changes nothing in 8-bit pictures; leave it out", "grave")
        if source.reading.get("value_range") is not None:
            yield Concern("--value_range changes nothing, since all files have 8 bits")
    elif source.preparation.window and (white := np.median(looks["white"])) > _WASHED_OUT:
        yield Concern(
            f"in this --window, {white:.0%} of a typical image is pure white. Named windows are in "
            "Hounsfield units, and suit CT alone; leave it out",
            "grave",
        )


def _crop_concerns(source: ImageSource, lost: float) -> Iterator[Concern]:
    chosen = source.reading.get("framing") or source.reading.get("preparation")
    if source.preparation.framing == "crop" and lost > _MUCH_CROPPED and not chosen:
        yield Concern(
            f"The crop to a square loses {lost:.0%} of a typical image; --framing=pad or "
            "--framing=stretch keeps all of it, and --framing=crop accepts the loss",
            "grave" if lost >= _HALF_CROPPED else "warning",
        )


def _shared_images(
    source: ImageSource, persons: Sequence[str], rows: np.ndarray, contents: np.ndarray
) -> Iterator[Concern]:
    """No stop: a test card or a mislabelled file does this too, and each id keeps its guarantee."""
    first: dict[bytes, int] = {}
    copies = [
        f"{source.names[row]} = {source.names[other]}"
        for row, content in zip(rows.tolist(), contents.tolist(), strict=True)
        if persons[other := first.setdefault(content, row)] != persons[row]
    ]
    if copies:
        yield Concern(
            f"{len(copies):,} images are exact copies of another person's ({listed(copies, 3)}). "
            "If those are one person, give them one id: under two, they are protected half as well"
        )
