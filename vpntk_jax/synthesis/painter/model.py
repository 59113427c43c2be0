"""What a painter is fitted to: each sample has the code that it was asked for, and each class has
the released texture and mean descriptor."""

from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.classifier.descriptors import descriptor_of, stages_of
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.embedding.statistics import Statistics, spreads_of
from vpntk_jax.embedding.views import Views, is_pixels, is_texture, shifted
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.layers import Maps, average_pool, standardise
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.runtime import devices
from vpntk_jax.structure.codes import (
    Codes,
    code_of,
    draw_codes,
    standardised,
    telling_count,
    too_far,
)
from vpntk_jax.structure.model import Structure, planes_drawn
from vpntk_jax.structure.turns import turned
from vpntk_jax.synthesis.embedders import Embedders, tagged
from vpntk_jax.synthesis.layouts import Structures
from vpntk_jax.synthesis.loss import Target
from vpntk_jax.synthesis.matching import Look
from vpntk_jax.synthesis.painter import network
from vpntk_jax.synthesis.parameters import Parameters

_VIEW = "descriptor"
_CODE_WEIGHT = 0.08  # More gives noisier gradients, and coarser images.
_TELLING_WEIGHT = 3.0  # Of the labeller's directions, which are weak beside the background's.
_PALETTE_WEIGHT = 2.0  # Its gradient is sure, and would be drowned in the backbone's.
# A kernel's pull fades far from the data, where a painter starts. That of these two does not.
_FAR_WEIGHT, _MOMENTS_WEIGHT = 0.08, 0.2
# Against a texture of the whole image. A cell's class shows in the middle, above all in its shades.
_DESCRIPTOR_WEIGHT, _CENTRE_WEIGHT, _SHADES_WEIGHT = 3.0, 5 / 3, 10 / 3
_LAID_OUT_CENTRE_WEIGHT = 0.5  # More puts the same blob in the middle of every scan.
# Centred descriptors may have a mean of 0, and a view's loss is relative to its mean. So each gets
# a constant coordinate.
_CONSTANT = 0.3
_ANCHOR, _ANCHOR_SIDE = 0.4, 16  # A penalty on leaving the layout.
_LEAST_VARIANCE = 1e-3  # Keeps the gradient of its root finite.


class Painting(NamedTuple):
    images: Maps
    codes: list[Float[Array, "batch value"]]  # One from each part.
    chosen: Int[Array, "batch"]  # The part that each image was painted from.
    layouts: Maps | None


@flax.struct.dataclass
class Painter:
    """Draws codes and paints them. With several releases, a code has a place for each one's
    values, and fills just one."""

    codes: tuple[Codes, ...]
    rows: Int[Array, "part group"]  # Each part's own number for a group.
    shares: Float[Array, "part group"]
    size: int = flax.struct.field(pytree_node=False)
    channels: int = flax.struct.field(pytree_node=False)
    turnable: bool = flax.struct.field(pytree_node=False)
    structures: tuple[Structure, ...] = ()  # One for each part, or none.

    def paint(self, weights: network.Weights, key: Array, labels: Int[Array, "batch"]) -> Painting:
        part_key, code_key, noise_key, turn_key = jax.random.split(key, 4)
        chosen = jax.random.categorical(part_key, jnp.log(self.shares.T[labels]))
        layout = None
        planes: list[Array | None] = [None] * len(self.codes)
        if self.structures:
            structures = Structures(self.structures, self.rows, self.shares)
            layout_key = turn_key  # What has a layout is never turned.
            layout = structures.draw_from(chosen, layout_key, labels)
            pairs = zip(self.structures, self.rows, strict=True)
            planes = [planes_drawn(part, layout_key, rows[labels]) for part, rows in pairs]
        parts = zip(self.codes, self.rows, planes, strict=True)
        codes = [draw_codes(part, code_key, rows[labels], own) for part, rows, own in parts]
        joined = jnp.hstack([own * (chosen == number)[:, None] for number, own in enumerate(codes)])
        images = network.paint(weights, joined, labels, noise_key, self.size, layout)
        # A painter gives each class one orientation, which a classifier would learn.
        if self.turnable and not layout:
            images = turned(images, turn_key)
        return Painting(images, codes, chosen, layout and layout[0])


@flax.struct.dataclass
class Lessons:
    """A `Trainable`."""

    painter: Painter
    backbone: Backbone
    preprocessing: tuple[Preprocessing, ...]
    statistics: dict[str, Statistics]  # Of the texture views.

    def start(self, key: Array) -> Parameters:
        painter = self.painter
        values, groups = sum(len(part.scale) for part in painter.codes), painter.rows.shape[1]
        shape = painter.size, painter.channels, values, groups
        return Parameters({}, network.first_weights(*shape, key, bool(painter.structures)))

    def views(
        self, trained: Parameters, key: Array, classes: Int[Array, "class"], each: int, look: Look
    ) -> tuple[Views, Float[Array, ""]]:
        key, shift_key = jax.random.split(key)
        labels = devices.split_everywhere(classes.repeat(each))
        images, wanted, chosen, layouts = self.painter.paint(trained.shared, key, labels)
        images = devices.split_everywhere(images)
        # So that the painter cannot play to the backbone's grid of patches.
        *stages, last = stages_of(self.backbone, shifted(images, shift_key))
        # The last one's gradient is several times the others', and mostly noise.
        found = descriptor_of((*stages, jax.lax.stop_gradient(last) if stages else last))
        views, strayed = look(images), jnp.zeros(())
        if layouts is None:
            views = {view: tokens for view, tokens in views.items() if is_texture(view)}
        else:
            strayed = _ANCHOR * _unlikeness(images, layouts)
        for number, (codes, prepare) in enumerate(
            zip(self.painter.codes, self.preprocessing, strict=True)
        ):
            gaps = code_of(codes, prepare, found, images) - wanted[number]
            own = _CODE_WEIGHT * _robust(gaps) @ _importance(codes) + _FAR_WEIGHT * too_far(
                codes, gaps
            )
            strayed += jnp.mean(own * (chosen == number))
        inputs = (_with_constant(standardised(prepare, found)) for prepare in self.preprocessing)
        moments = [_moments_gap(views[view], view, s) for view, s in self.statistics.items()]
        strayed += _MOMENTS_WEIGHT * jnp.log1p(jnp.stack(moments)).mean()
        return views | tagged({_VIEW: own} for own in inputs), strayed


class WithDescriptors(NamedTuple):
    """`Embedders` to which a descriptor is its own embedding."""

    textures: Embedders

    @property
    def backbone(self) -> Backbone:
        return self.textures.backbone

    def embed(self, views: Views, ntk: str) -> dict[str, Factors]:
        own = {name: as_factors(rows) for name, rows in views.items() if name.startswith(_VIEW)}
        return self.textures.embed(views, ntk) | own


def descriptor_target(
    sums: Float[np.ndarray, "group feature"], noise: float, counts: np.ndarray, shares: np.ndarray
) -> dict[str, Target]:
    """A small group's mean is drawn to that of all, which is 0, as far as it is noise."""
    sizes, noises = counts.clip(min=1), sums.shape[1] * noise**2
    energy = np.clip((np.sum(sums**2) - len(sums) * noises) / np.sum(sizes**2), 0, 1)
    means = sums / np.maximum(sizes, noises**0.5 / 2)[:, None]
    means = np.asarray(_with_constant(means))[:, None] / (1 + _CONSTANT**2) ** 0.5
    energy = (energy + _CONSTANT**2) / (1 + _CONSTANT**2)
    parts = means, energy, _DESCRIPTOR_WEIGHT * shares
    return {_VIEW: Target(*(jnp.asarray(part, jnp.float32) for part in parts))}


def by_texture(targets: dict[str, Target], laid_out: bool) -> dict[str, Target]:
    def weight(view: str) -> float:
        if "centre" not in view:
            return 1
        if laid_out:
            return _LAID_OUT_CENTRE_WEIGHT
        return _SHADES_WEIGHT if "pixels" in view else _CENTRE_WEIGHT

    return {view: t._replace(shares=t.shares * weight(view)) for view, t in targets.items()}


def _unlikeness(images: Maps, layouts: Maps) -> Float[Array, ""]:
    """Of their coarse patterns. Brightness and contrast are the code's to set."""
    greys = (average_pool(x.mean(-1, keepdims=True), _ANCHOR_SIDE) for x in (images, layouts))
    found, wanted = (standardise(x.reshape(len(x), -1), 1e-3) for x in greys)
    return jnp.mean((found - wanted) ** 2)


def _with_constant(rows: Array | np.ndarray) -> Array:
    return jnp.pad(rows, [(0, 0), (0, 1)], constant_values=_CONSTANT)


def _importance(codes: Codes) -> Float[Array, "value"]:
    """Weak directions are more noise, and count for less."""
    roots = jnp.sqrt(codes.scale[: codes.directions.shape[1]])
    colours = jnp.full(len(codes.scale) - len(roots) - 1, _PALETTE_WEIGHT)
    telling = np.where(np.arange(len(roots)) < telling_count(len(codes.shares)), _TELLING_WEIGHT, 1)
    weights = jnp.hstack([telling * roots / roots.mean(), 1, colours])
    return weights / len(weights)


def _moments_gap(tokens: Array, view: str, statistics: Statistics) -> Float[Array, ""]:
    """How far the mean and the spread of all tokens lie from the released ones."""
    tokens = statistics._replace(whitening=None).standardise(tokens).reshape(-1, tokens.shape[-1])
    spreads = jnp.sqrt(tokens.var(axis=0) + _LEAST_VARIANCE / tokens.shape[1])
    gaps = jnp.linalg.norm(spreads) - 1 if is_pixels(view) else spreads - spreads_of(statistics)
    return jnp.sum(tokens.mean(axis=0) ** 2) + jnp.sum(gaps**2)


def _robust(gaps: Array) -> Array:
    """The square, until a gap is so large that no image may have that code."""
    return 8 * (jnp.sqrt(1 + gaps**2 / 4) - 1)
