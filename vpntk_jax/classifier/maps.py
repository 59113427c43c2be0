"""Where a head looked: each position's share of the logit of the label that it gives.

A descriptor is a weighted sum over positions, and a logit is linear in it once the lengths are
known. So the shares add up to the logit, less its bias and the mean of all classes'.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from vpntk_jax.classifier.descriptors import blocks, stages_of
from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.preprocessing import SHORTEST_ROW
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.layers import Maps

_FOR, _AGAINST = (230, 40, 20), (20, 90, 230)
_OPACITY = 0.6
_FULL_COLOUR = 0.99  # The quantile of an image's shares at which the colour is strongest.


@jax.jit
def features_and_shares(
    backbone: Backbone, head: Head, images: Maps
) -> tuple[Float[Array, "batch feature"], Float[Array, "batch size size"]]:
    """The descriptor, and each pixel's share, from one pass of the backbone."""
    found = blocks(stages_of(backbone, images))
    features = jnp.concatenate([block.pooled for block in found], axis=1)
    slopes, offsets = _linear_form(head, features)
    shares, start = jnp.zeros(images.shape[:3]), 0
    for block in found:
        own = slice(start, start := start + block.pooled.shape[1])
        each = (block.values * slopes[:, None, own]).sum(axis=2)
        each = (each - offsets[:, own].sum(axis=1, keepdims=True)) * block.window.ravel()
        even = jax.image.resize(each.reshape(-1, *block.window.shape), shares.shape, "linear")
        shares += even * block.window.size / shares[0].size
    return features, shares


def overlay(
    pixels: UInt8[np.ndarray, "size size 3"], shares: Float[np.ndarray, "side side"]
) -> UInt8[np.ndarray, "size size 3"]:
    """On the image in grey: red where it speaks for the label, and blue where against."""
    shares = np.asarray(Image.fromarray(shares).resize(pixels.shape[:2], Image.Resampling.BILINEAR))
    strength = np.abs(shares) / (np.quantile(np.abs(shares), _FULL_COLOUR) + 1e-30)
    opacity = _OPACITY * strength.clip(max=1)[..., None]
    colours = np.where(shares[..., None] > 0, _FOR, _AGAINST)
    mixed = (1 - opacity) * pixels.mean(axis=2, keepdims=True) + opacity * colours
    return np.rint(mixed).astype(np.uint8)


def _linear_form(head: Head, features: Array) -> tuple[Array, Array]:
    """For each image, a and b such that its label's logit is Σ (a × features − b) and a bias."""
    chances = head.compiled_probabilities(features)
    label = (chances if head.thresholds is None else chances / head.thresholds).argmax(axis=1)
    weights = head.weights[label] - (0 if head.multi_label else head.weights.mean(axis=0))
    slopes, offsets, start = jnp.zeros_like(features), jnp.zeros_like(features), 0
    for part in head.preprocessing.parts:
        own = weights[:, slice(start, start := start + part.outputs)]
        own = own if part.basis is None else own @ part.basis.T
        lengths = jnp.linalg.norm(part.compiled_rows(features), axis=1, keepdims=True)
        own /= lengths.clip(min=SHORTEST_ROW) * (1 if part.scale is None else part.scale)
        slopes, offsets = slopes + own, offsets + own * part.centre
    return slopes, offsets
