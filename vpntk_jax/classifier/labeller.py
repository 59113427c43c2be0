"""The noised classifier that a release carries, to start the prompts and to label the samples."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from vpntk_jax.classifier.descriptors import ROOTS, describe
from vpntk_jax.classifier.head import Head
from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.models.backbones.loading import Weights, reload_backbone
from vpntk_jax.models.backbones.vit import hastened
from vpntk_jax.models.layers import Maps
from vpntk_jax.runtime import devices

# From images to the logarithm of each one's chance of being in each group of the release.
Scorer = Callable[[UInt8[np.ndarray, "image size size channel"]], Float[np.ndarray, "image class"]]


class Labeller(NamedTuple):
    backbone: BackboneIdentity
    head: Head
    descriptor: str = ROOTS


@functools.partial(jax.jit, static_argnums=2)
def labeller_features(
    backbone: Backbone, images: Maps, descriptor: str = ROOTS
) -> Float[Array, "batch feature"]:
    return describe(descriptor, backbone, images)


def scorer_of(labeller: Labeller, weights: Weights) -> Scorer:
    backbone = hastened(reload_backbone(labeller.backbone, weights))

    def score(pixels: np.ndarray) -> np.ndarray:
        images = devices.split_locally(to_signed(pixels))
        features = labeller_features(backbone, images, labeller.descriptor)
        scores = labeller.head.log_probabilities(np.asarray(features))
        if not labeller.head.multi_label:
            return scores
        none = np.log1p(-np.exp(scores).clip(max=1 - 1e-6)).sum(axis=1)
        return np.column_stack([scores, none])

    return lambda pixels: in_batches(score, pixels, batch_size_for(labeller.backbone.input_size))
