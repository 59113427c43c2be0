"""What a release says about single images."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from vpntk_jax.classifier.labeller import Scorer
from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.embedding.views import image_views, is_texture
from vpntk_jax.models.layers import Maps
from vpntk_jax.privacy.clipping import Factors, bounded
from vpntk_jax.synthesis.embedders import Embedders
from vpntk_jax.synthesis.loss import Target


def whole_embeddings(embedders: Embedders, images: Maps) -> dict[str, Factors]:
    """At unit norm, in the whole-image views, whose factors are small."""
    views = image_views(embedders.backbone, images, jnp.zeros((len(images), 2), jnp.int32))
    gradients = embedders.embed({v: x for v, x in views.items() if not is_texture(v)}, "fast")
    return {view: bounded(part, 1.0, fill=True) for view, part in gradients.items()}


def similarities(factors: Factors, means: Array) -> Float[Array, "batch class"]:
    left, right = factors
    means = means.reshape(len(means), left.shape[-1], right.shape[-1])
    return jnp.einsum("btu,kuf,btf->bk", left, means, right)


def nearest_mean_scorer(embedders: Embedders, targets: Mapping[str, Target]) -> Scorer:
    """For a release without a labeller: how near an image is to each class's mean embedding."""

    def score(pixels: np.ndarray) -> np.ndarray:
        near = in_batches(
            lambda batch: _nearness(embedders, dict(targets), to_signed(batch)),
            pixels,
            batch_size_for(2 * pixels.shape[1]),
        )
        near = np.asarray(near) - near.mean(axis=0)
        spread = (near - near.mean(axis=1, keepdims=True)).std()
        return scipy.special.log_softmax(near / max(spread, 1e-12), axis=1)

    return score


@jax.jit
def _nearness(embedders: Embedders, targets: dict[str, Target], images: Maps) -> Array:
    pairs = [(part, targets[view]) for view, part in whole_embeddings(embedders, images).items()]
    return sum(similarities(part, t.means) * t.shares / t.energy for part, t in pairs)  # type: ignore[return-value]
