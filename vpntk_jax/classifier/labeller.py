"""The noised classifier that a release carries, to start the prompts and to label the samples."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from vpntk_jax.classifier.head import Head
from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.disk import storage
from vpntk_jax.embedding.programs import Batch, unrounded
from vpntk_jax.embedding.views import POOLED_SIDES
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.models.backbones.resnet import ResNet
from vpntk_jax.models.layers import Maps, average_pool
from vpntk_jax.runtime import devices

# From images to the logarithm of each one's chance of being in each group of the release.
Scorer = Callable[[UInt8[np.ndarray, "image size size channel"]], Float[np.ndarray, "image class"]]


class Labeller(NamedTuple):
    backbone: BackboneIdentity
    head: Head


@jax.jit
def labeller_features(backbone: Backbone, images: Maps) -> Float[Array, "batch feature"]:
    """Stored releases assume these. On small images, a ResNet's early stages and their layout say
    more than its last; the roots even out a few large activations."""
    if not isinstance(backbone, ResNet):
        return backbone.features(images)
    stages = zip(backbone.stages(images), POOLED_SIDES, strict=True)
    roots = [jnp.sqrt(average_pool(maps, side)).reshape(len(images), -1) for maps, side in stages]
    return jnp.hstack([x / (jnp.linalg.norm(x, axis=1, keepdims=True) + 1e-12) for x in roots])


def compact_features(backbone: Backbone, batch: Batch) -> dict[str, Array]:
    """The labeller's, up to their length, which it ignores. A ResNet's are many, and positive."""
    features = labeller_features(backbone, to_signed(batch["pixels"]))
    scaled = features / (jnp.abs(features).max(axis=1, keepdims=True) + 1e-30)
    if isinstance(backbone, ResNet):
        return {"features": jnp.rint(255 * scaled).astype(jnp.uint8)} | unrounded(scaled)
    return {"features": scaled.astype(jnp.float16)} | unrounded(scaled)


def scorer_of(labeller: Labeller, weights: storage.PathLike | None) -> Scorer:
    backbone = reload_backbone(labeller.backbone, weights)

    def score(pixels: np.ndarray) -> np.ndarray:
        features = labeller_features(backbone, devices.split_locally(to_signed(pixels)))
        scores = labeller.head.log_probabilities(np.asarray(features))
        if not labeller.head.multi_label:
            return scores
        none = np.log1p(-np.exp(scores).clip(max=1 - 1e-6)).sum(axis=1)
        return np.column_stack([scores, none])

    return lambda pixels: in_batches(score, pixels, batch_size_for(labeller.backbone.input_size))
