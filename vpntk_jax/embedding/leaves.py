"""Public images that come from no data and no generator: discs of many sizes that hide each other.

Such "dead leaves" have edges and flat patches at every scale, as photographs do.
"""

import functools

import numpy as np
from jaxtyping import UInt8

_IMAGES = 256  # No fewer than the largest batch, since only whole batches count.
_LEAVES = 200
_SMALLEST, _LARGEST = 0.03, 0.5  # Radii, in sides of the image.
_GRAIN = 0.03


@functools.lru_cache(maxsize=1)
def dead_leaves(size: int, channels: int) -> UInt8[np.ndarray, "image size size channel"]:
    random, places = np.random.default_rng(0), (np.arange(size) + 0.5) / size
    images = np.empty((_IMAGES, size, size, channels))
    for image in images:
        image[:] = ground = random.normal(0.5, 0.15) + random.normal(0, 0.08, channels)
        # As many pixels at each scale.
        radii = random.uniform(_LARGEST**-2, _SMALLEST**-2, _LEAVES) ** -0.5
        shades = random.normal(0, 0.2, (_LEAVES, 1)) + random.normal(0, 0.06, (_LEAVES, channels))
        for (y, x), radius, shade in zip(random.random((_LEAVES, 2)), radii, shades, strict=True):
            rows = slice(max(int((y - radius) * size), 0), int((y + radius) * size) + 1)
            inside = (places[rows, None] - y) ** 2 + (places - x) ** 2 < radius**2
            image[rows][inside] = ground + shade
        image += random.normal(0, _GRAIN, (size, size, 1))
    return np.rint(255 * images.clip(0, 1)).astype(np.uint8)
