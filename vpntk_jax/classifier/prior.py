"""A descriptor's centre and scales on made-up images, which cost no budget.

Images of one kind differ by a small part of a descriptor's length, and its coordinates differ much
in scale. A noised mean and noised scales that start from these need far less of the budget.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.ndimage
from jaxtyping import UInt8

from vpntk_jax.classifier.descriptors import are_spreads
from vpntk_jax.classifier.preprocessing import Features, Preprocessing, to_arrays, unit_rows
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.vit import VisionTransformer

Pixels = UInt8[np.ndarray, "image size size 3"]

USUAL_DISTANCE = 2.0  # Of real images from the prior's centre, where the made-up ones lie at 1.

_IMAGES = 64
_CLASS_TOKEN_WEIGHT = 2.0  # Else the thirteen other blocks drown it, which costs photos two points.
_RIDGE = 0.3  # Of the neighbouring coordinates' variance. It keeps nearly dead channels quiet.
_NEIGHBOURS = 65
_MUTED = 1e9
_SMALLEST_SPREAD = 0.01  # Of a usual coordinate: well above the rounding of float16.


def prior_of(backbone: Backbone, features: Features, size: int) -> Preprocessing:
    """From the descriptors of `made_up_images(size)`."""
    features = unit_rows(features)
    variance = features.var(axis=0)
    variance += _RIDGE * scipy.ndimage.median_filter(variance, _NEIGHBOURS)
    variance += _SMALLEST_SPREAD**2 / len(variance)
    scale = np.sqrt(variance * len(variance) / (1 + _RIDGE))
    if isinstance(backbone, VisionTransformer):
        scale[-backbone.architecture.width :] /= _CLASS_TOKEN_WEIGHT
    return Preprocessing(features.mean(axis=0), scale=scale, spreads=are_spreads(backbone, size))


def without_spreads(prior: Preprocessing) -> Preprocessing:
    """Their scale is so large that they count for nothing, and no reader of a head need know."""
    return prior._replace(scale=np.where(np.asarray(prior.spreads), _MUTED, 1) * prior.scale)


def rescaled(prepare: Preprocessing, sizes: np.ndarray) -> Preprocessing:
    """By each coordinate's noised size on the data against its neighbours', so that each block of
    the descriptor keeps its weight."""
    squares = np.maximum(sizes, 0) ** 2 + 1e-30
    usual = np.maximum(scipy.ndimage.uniform_filter1d(squares, _NEIGHBOURS), 1e-30)
    factors = np.sqrt((squares / usual + _RIDGE) / (1 + _RIDGE))
    return prepare._replace(scale=prepare.scale * factors)


def to_json(prior: Preprocessing) -> dict[str, Any]:
    return {name: array.tolist() for name, array in to_arrays(prior).items()}


def from_json(stored: Mapping[str, Any]) -> Preprocessing:
    return Preprocessing(**{name: np.array(values) for name, values in stored.items()})  # type: ignore[arg-type]


def made_up_images(size: int) -> Pixels:
    """Random fields, from fine grain to clouds, from soft to sharp, and from grey to colourful."""
    random, frequencies = np.random.default_rng(0), np.fft.fftfreq(size)
    radii = np.hypot(frequencies[:, None], frequencies) + 1 / size

    def image() -> np.ndarray:
        spectra = np.fft.fft2(random.normal(size=(3, size, size)))
        fields = np.fft.ifft2(spectra / radii ** random.uniform(0.5, 2.5)).real
        fields -= fields.mean(axis=(1, 2), keepdims=True)
        fields /= fields.std(axis=(1, 2), keepdims=True) + 1e-12
        fields = np.tanh(fields.T * np.exp(random.uniform(-1, 2, 3)))
        colours = random.normal(0, 0.25, (3, 1)) + random.normal(0, random.uniform(0, 0.2), (3, 3))
        signed = fields @ colours + random.normal(0, 0.25) + random.normal(0, 0.12, 3)
        return np.rint(127.5 * (signed.clip(-1, 1) + 1)).astype(np.uint8)

    return np.stack([image() for _ in range(_IMAGES)])
