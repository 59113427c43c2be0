"""Lays a DICOM frame as radiologists view it, with square pixels."""

from typing import Any

import numpy as np
from PIL import Image

from vpntk_jax.data.formats.dicom_tags import group, numbers
from vpntk_jax.data.formats.scans import with_square_pixels
from vpntk_jax.data.preparation import Preparation

Turn = tuple[bool, bool, bool]  # Transpose, then mirror left and right, then top and bottom.

# A direction's parts run to the patient's left, back and feet.
_LEFT, _BACK, _FEET = range(3)
_LETTERS = dict(zip("LPFRAH", [*np.eye(3), *-np.eye(3)], strict=True))
_OBLIQUE = 0.49  # A direction that is 30° off an axis runs along two.
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
_SQUARE = 1.01
_STEPS = Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM


def as_viewed(picture: Image.Image, data: Any, index: int, preparation: Preparation) -> Image.Image:
    ways = _cosines(group(data, index, "PlaneOrientationSequence"))
    if preparation.as_acquired:
        picture = _squared(picture, group(data, index, "PixelMeasuresSequence"))
        ways = _lettered(data) if ways is None else ways
    if ways is None:
        return picture
    if not preparation.as_acquired:
        turn = _section_turn(*(way * (np.arange(3) == np.abs(way).argmax()) for way in ways))
    elif data.get("Modality") == "MG":
        anatomy = group(data, index, "FrameAnatomySequence")
        side = anatomy.get("FrameLaterality") or data.get("ImageLaterality")
        turn = _breast_turn(ways[0], ways[1], side or data.get("Laterality"))
    else:
        turn = _section_turn(*ways)
    for step, wanted in zip(_STEPS, turn, strict=True):
        picture = picture.transpose(step) if wanted else picture
    return picture


def _squared(picture: Image.Image, tags: Any) -> Image.Image:
    spacings = (numbers(tags.get(name)) for name in _SPACINGS)
    tall, wide = next((own for own in spacings if len(own) == 2 and min(own) > 0), (1, 1))
    if max(tall, wide) <= _SQUARE * min(tall, wide):
        return picture
    return with_square_pixels(picture, tall, wide)


def _cosines(tags: Any) -> np.ndarray | None:
    """The directions across and down the frame."""
    cosines = numbers(tags.get("ImageOrientationPatient"))
    if len(cosines) != 6:
        return None
    ways = np.reshape(cosines, (2, 3)) * (1, 1, -1)
    return ways if (np.abs(ways).max(axis=1) > _OBLIQUE).all() else None


def _lettered(data: Any) -> np.ndarray | None:
    """The same from a radiograph's letters, such as L and F. An animal's mean other things."""
    words = [str(word).strip().upper() for word in data.get("PatientOrientation") or ()]
    known = len(words) == 2 and all(word and set(word) <= set(_LETTERS) for word in words)
    if not known or data.get("AnatomicalOrientationType") == "QUADRUPED":
        return None
    return np.array([sum(_LETTERS[letter] for letter in word) for word in words])


def _section_turn(across: np.ndarray, down: np.ndarray) -> Turn:
    """The patient's right on the left, the front on the left or on top, and the head on top.

    An oblique plane is turned only as far as both planes beside it would be, so that it does not
    flip as it passes 45°.
    """
    across_axes, down_axes = (np.flatnonzero(np.abs(way) > _OBLIQUE) for way in (across, down))
    if transpose := across_axes.min() > down_axes.max():
        across, down = down, across
    mirror, flip = (bool((way[np.abs(way) > _OBLIQUE] < 0).all()) for way in (across, down))
    return bool(transpose), mirror, flip


def _breast_turn(across: np.ndarray, down: np.ndarray, side: str | None) -> Turn:
    """As mammograms hang: the chest wall on the left for a left breast, the armpit on top."""
    if transpose := abs(down[_BACK]) > abs(across[_BACK]):
        across, down = down, across
    right = side == "R" if side in ("L", "R") else across[_BACK] > 0
    inward = down[_LEFT] if right else -down[_LEFT]
    flip = (down[_FEET] if abs(down[_FEET]) > _OBLIQUE else inward) < 0
    return bool(transpose), bool((across[_BACK] > 0) != right), bool(flip)
