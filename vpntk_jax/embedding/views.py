"""The views of an image that the NTK embeds.

Releases store what these functions gave, so a view's meaning must never change under its name.
"""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.layers import Maps, average_pool, resize
from vpntk_jax.presets.methods import POOLED_VIEW

Views = dict[str, Float[Array, "batch token feature"]]

MAX_SHIFT = 2
POOLED_SIDES = (4, 4, 2, 1)

_PIXEL_VIEW_SIZE = 32  # So that the release does not grow with the images.
_PATCH = 4
_SHARPENING = 0.75
_TEXTURE_STAGES = 3
_CENTRE_VIEW_SIZE = 72  # The whole image's. Its middle third gives patches of two pixels.


def image_views(backbone: Backbone, images: Maps, shifts: Int[Array, "batch 2"]) -> Views:
    """Whole-image views have one token an image, and texture views one for each position. A cell or
    a lesion is a small part of its image, so the middle has texture views of its own."""
    images = _shifted(images, shifts)
    batch, plain = len(images), resize(images, _PIXEL_VIEW_SIZE)
    pixels = plain - _SHARPENING * resize(resize(plain, _PIXEL_VIEW_SIZE // 4), _PIXEL_VIEW_SIZE)
    views = {
        "plain.pixels": plain.reshape(batch, 1, -1),
        "whole.pixels": pixels.reshape(batch, 1, -1),
        "texture.pixels": _patches(pixels, _PATCH),
        "texture.centre.pixels": _patches(_middle(resize(images, _CENTRE_VIEW_SIZE)), 2),
    }
    stages = zip(backbone.stages(images), POOLED_SIDES, strict=True)
    for stage, (maps, side) in enumerate(stages, start=1):
        views[f"whole.stage{stage}"] = average_pool(maps, side).reshape(batch, 1, -1)
        if stage <= _TEXTURE_STAGES:
            views[f"texture.stage{stage}"] = _patches(maps, 1)
            views[f"texture.centre.stage{stage}"] = _patches(_middle(maps), 1)
    return views


def _patches(maps: Maps, side: int) -> Float[Array, "batch token feature"]:
    batch, cells = len(maps), maps.shape[1] // side
    return maps.reshape(batch, cells, side, cells, -1).swapaxes(2, 3).reshape(batch, cells**2, -1)


def _middle(maps: Maps) -> Maps:
    margin = (side := maps.shape[1]) // 3
    return maps[:, margin : side - margin, margin : side - margin]


def pooled_features(
    backbone: Backbone, pixels: UInt8[np.ndarray, "image size size channel"]
) -> Float[np.ndarray, "image feature"]:
    """The view that feature prompts are added to, of unshifted images."""
    size = batch_size_for(2 * pixels.shape[1])
    return np.asarray(in_batches(lambda batch: _pooled(backbone, to_signed(batch)), pixels, size))


@jax.jit
def _pooled(backbone: Backbone, images: Maps) -> Array:
    return image_views(backbone, images, jnp.zeros((len(images), 2), jnp.int32))[POOLED_VIEW][:, 0]


def is_texture(view: str) -> bool:
    return view.startswith("texture.")


def is_pixels(view: str) -> bool:
    return view.endswith(".pixels")


def own_shifts(pixels: UInt8[np.ndarray, "batch ..."]) -> Int[np.ndarray, "batch 2"]:
    """Shifts keyed by each image's own pixels: removing one image must not move the others."""
    choices = 2 * MAX_SHIFT + 1
    keys = [zlib.crc32(image.tobytes()) % choices**2 for image in pixels]
    return np.array([divmod(key, choices) for key in keys], np.int32) - MAX_SHIFT


def shifted(images: Maps, key: Array) -> Maps:
    """Each by a few pixels, at random."""
    return _shifted(images, jax.random.randint(key, (len(images), 2), -MAX_SHIFT, MAX_SHIFT + 1))


def _shifted(images: Maps, shifts: Int[Array, "batch 2"]) -> Maps:
    """Shifts with mirrored edges, as matrix products, whose gradient is faster than a gather's."""
    side = images.shape[1]
    mirrored = np.pad(np.eye(side, dtype=np.float32), [(MAX_SHIFT,) * 2, (0, 0)], "reflect")
    matrices = jnp.stack([mirrored[start : start + side] for start in range(2 * MAX_SHIFT + 1)])
    rows, columns = matrices[shifts[:, 0] + MAX_SHIFT], matrices[shifts[:, 1] + MAX_SHIFT]
    return jnp.einsum("bxw,bywc->byxc", columns, jnp.einsum("byh,bhwc->bywc", rows, images))
