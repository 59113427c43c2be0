"""The gamut: how far the images' colours reach towards each hue, when dark, middling and light.

A fit matches means, which a few wild pixels hardly move. So a painter leaves specks of colours that
no stain gives, and they are taken back to the gamut's edge.
"""

import numpy as np
from jaxtyping import Float, UInt8

from vpntk_jax.structure.tones import FINEST, HUES

Gamut = Float[np.ndarray, "direction"]
Pixels = UInt8[np.ndarray, "image size size 3"]


def _directions(hues: int, tilts: tuple[float, ...]) -> Float[np.ndarray, "direction 3"]:
    angles = 2 * np.pi * np.arange(hues) / hues
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) @ HUES
    tilted = np.vstack([ring + tilt / 3**0.5 for tilt in tilts])
    return tilted / np.linalg.norm(tilted, axis=1, keepdims=True)


DIRECTIONS = _directions(12, (-0.2, 0, 0.2))  # Stored gamuts assume these.
CLIP, GAP_CLIP = 3.0, 1.2  # Of `reaches_of`, and of their gaps from a mean.
_SPREADS, _ERRORS = 2.0, 1.5  # The margin beyond a class's mean reach.
_LARGEST_ERROR = 0.2  # With more, noise could cut into the real colours.
_ROUNDS = 6


def reaches_of(pixels: Pixels) -> Float[np.ndarray, "image direction"]:
    """Each image's furthest colour in each direction, with channels in [−1, 1]."""
    step = max(pixels.shape[1] // FINEST, 1)
    colours = pixels[:, ::step, ::step].reshape(len(pixels), -1, 3) / 127.5 - 1
    return np.stack([(DIRECTIONS @ own.T).max(axis=1) for own in colours])


def gamut_of(
    means: Float[np.ndarray, "class direction"],
    errors: Float[np.ndarray, "class 1"],
    spreads: Float[np.ndarray, "direction"],
) -> Gamut | None:
    """One for all classes, or its edge would be a class's mark."""
    if errors.max() > _LARGEST_ERROR:
        return None
    return (means + _ERRORS * errors).max(axis=0) + _SPREADS * spreads


def confined(pixels: Pixels, gamut: Gamut | None) -> Pixels:
    """Colours inside the gamut stay exactly as they are."""
    if gamut is None:
        return pixels
    directions, limits = DIRECTIONS.astype(np.float32), gamut.astype(np.float32)
    found = pixels.copy()
    for image in found.reshape(len(pixels), -1, 3):
        colours, places = image / np.float32(127.5) - 1, np.arange(len(image))
        for _ in range(_ROUNDS):  # Each onto the face that it is furthest beyond.
            excess = colours @ directions.T - limits
            outside = (excess > 0).any(axis=1)
            excess, places = excess[outside], places[outside]
            moves = excess.max(axis=1, keepdims=True) * directions[excess.argmax(axis=1)]
            colours = (colours[outside] - moves).clip(-1, 1)
            image[places] = np.rint(127.5 * (colours + 1))
    return found
