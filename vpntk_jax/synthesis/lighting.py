"""Varies the samples' exposure and white balance, where a release has no tones to grade them to.

The views hardly see an image's mean colour, so a fit leaves each class too few casts. A classifier
that is trained on such samples learns the cast in place of the class.
"""

import numpy as np
from jaxtyping import UInt8

Pixels = UInt8[np.ndarray, "image size size channel"]

# Standard deviations of the gains' logarithms: for all channels together, and for each alone.
# EuroSAT gains 10 points by these, and no more by larger ones.
_EXPOSURE, _TINT = 0.12, 0.06


def relit(pixels: Pixels, random: np.random.Generator, photographs: bool = True) -> Pixels:
    """Black stays black. Only photographs are tinted, since a stain or a scan has no white balance,
    and no more than they differ already. Elsewhere a gain fades out towards white, to keep bone."""
    colours = np.log1p(pixels.mean(axis=(1, 2)))
    tint = photographs * min(
        _TINT, (colours - colours.mean(axis=1, keepdims=True)).std(axis=0).mean()
    )
    logs = random.normal(0, _EXPOSURE, (len(pixels), 1)) + random.normal(0, tint, colours.shape)
    gains = np.exp(logs).astype(np.float32)[:, None, None]
    if not photographs:
        gains = gains / (1 + np.maximum(gains - 1, 0) * (pixels / np.float32(255)) ** 2)
    return np.rint(pixels * gains).clip(0, 255).astype(np.uint8)
