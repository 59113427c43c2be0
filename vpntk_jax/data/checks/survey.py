"""Whether the images can be read, and whether their values fit the range that they are read in."""

import collections
import re
from collections.abc import Iterator

import numpy as np

from vpntk_jax.data.checks.concerns import MOST_LOST, Concern, loss
from vpntk_jax.data.decoding import Decoder, Indices
from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import listed

NEARLY_ALL = 0.9

_TOLERANCE = 0.01  # Of the range.
_CLIPPED_AWAY = 0.5  # Of an image's pixels.
# The part of a 16-bit range that 12 bits fill, and 14.
_NARROW, _DIM = 1 / 15, 1 / 3.9
# The same for all data: the user's flag is published, so no pixel may have chosen it.
_USUAL_RANGES = (
    "--value_range=0,4095 for 12 bits, 0,1023 for 10, 0,16383 for 14, 0,65535 for 16, "
    "-1024,3071 for CT, or 0,255, 0,1 or -1,1 for floats"
)


def reading_concerns(decoder: Decoder, rows: Indices, reading: Reading) -> Iterator[Concern]:
    looks = decoder.looks(rows)
    failed = rows[~looks["readable"]].tolist()
    problems = [
        f"{decoder.names[r]} ({decoder.problems[r]})" for r in failed if r in decoder.problems
    ]
    not_finite = len(failed) - len(problems)
    files = dict.fromkeys(re.sub(r"#\d+ \(", " (", problem, count=1) for problem in problems)
    if len(problems) == len(decoder.names):
        yield Concern(f"no readable images in {decoder.origin}: {listed(files)}", "fatal")
    elif problems and not reading.get("skip_unreadable"):
        yield Concern(
            f"unreadable files in {decoder.origin}: {listed(files, 50)}; "
            "mend them or pass --skip_unreadable",
            "fatal",
        )
    elif problems:
        yield loss(len(problems), len(rows), f"are unreadable: {listed(files, 50)}", "mend them")
    if not_finite == len(decoder.names):
        yield Concern("every image holds NaN or infinite values", "fatal")
    elif not_finite:
        yield loss(not_finite, len(rows), "hold NaN or infinite values", "fill those in")
    yield from _remarks(decoder, rows)
    ranged = looks["readable"] & ~np.isnan(looks["range"][:, 0])
    if ranged.any():
        yield from _range_concerns(looks[ranged], rows[ranged], decoder)


def _remarks(decoder: Decoder, rows: Indices) -> Iterator[Concern]:
    names = collections.defaultdict(list)
    for row in rows[np.isin(rows, list(decoder.remarks))].tolist():
        for remark in decoder.remarks[row]:
            names[remark].append(decoder.names[row])
    return (Concern(f"In {listed(own)}, {remark}") for remark, own in names.items())


def _range_concerns(looks: np.ndarray, rows: Indices, decoder: Decoder) -> Iterator[Concern]:
    (least, most), (low, high) = looks["values"].T, looks["range"].T
    if not looks["values"].any():  # No range can cure zeros; the checks call such images black.
        return

    def named(chosen: np.ndarray) -> str:
        return listed([decoder.names[row] for row in rows[chosen]], 3)

    width, preparation = high - low, decoder.preparation
    outside = (least < low - _TOLERANCE * width) | (most > high + _TOLERANCE * width)
    span, used = f"the range {low[0]:g} to {high[0]:g}", (most - least) / width
    if outside.mean() > 0.5 or (most <= low + _TOLERANCE * width).all():
        yield Concern(
            f"the images' values do not fit {span}; declare theirs, as with {_USUAL_RANGES}",
            "grave",
        )
    elif (spoilt := outside & (looks["white"] > _CLIPPED_AWAY)).mean() > MOST_LOST:
        yield Concern(
            f"{spoilt.sum():,} of {len(looks):,} images lie so far outside {span} that they turn "
            f"white ({named(spoilt)}); bring all to one range",
            "grave",
        )
    elif outside.any():
        yield Concern(f"Clipping {outside.sum():,} images to {span}: {named(outside)}")
    elif preparation.value_range is None and (deep := width > 255).any():
        text = f"the images fill little of {span}; declare their own, as with {_USUAL_RANGES}"
        if np.mean(used[deep] <= _NARROW) >= NEARLY_ALL:
            # A model that stores no preparation was trained on its images as they are read here.
            yield Concern(text, "grave" if preparation.draft else "warning")
        elif np.mean(used[deep] <= _DIM) >= NEARLY_ALL:
            yield Concern(text)
