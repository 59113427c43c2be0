"""Features from either kind of input: images through a backbone, or a user's own."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.classifier import prior
from vpntk_jax.classifier.descriptors import MOMENTS, PLAIN, describe
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batch_size_for, batches, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.errors import InputError, require_choice, require_integer
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.models.backbones.loading import (
    Choice,
    Weights,
    is_same_backbone,
    load_backbone,
    nearest_input_size,
    reload_backbone,
)
from vpntk_jax.models.backbones.modules import Module
from vpntk_jax.runtime import devices

Source = ImageSource | FeatureTable
Program = Callable[[np.ndarray], jax.Array]  # From pixels to features.


class Preset(NamedTuple):
    backbone: str
    input_size: int


QUALITIES = {"fast": Preset("vit_s16", 144), "best": Preset("dinov2_small", 224)}


@dataclasses.dataclass(frozen=True)
class Extractor:
    """A backbone, which need not be loaded until images come. Without an identity, it passes on
    a user's own features."""

    loaded: Backbone | None = None
    identity: BackboneIdentity | None = None
    weights: Weights = None
    descriptor: str = PLAIN

    @functools.cached_property
    def backbone(self) -> Backbone:
        """On each of this host's devices, so that no batch copies it there."""
        return devices.on_local_devices(self.loaded or reload_backbone(self.known, self.weights))

    @property
    def known(self) -> BackboneIdentity:
        if self.identity is None:
            raise InputError(
                "the classifier is for a user's own features, from an unknown backbone, so "
                "images cannot be used with it; give their features from the same backbone"
            )
        return self.identity

    @functools.cached_property
    def backbone_width(self) -> int:
        size = self.known.input_size
        pixels = np.zeros((1, size, size, 3), np.uint8)
        return _features.eval_shape(self.backbone, pixels, self.descriptor).shape[1]

    def width(self, source: Source) -> int:
        """Of the source's features. It refuses those that are known to be another backbone's."""
        if isinstance(source, FeatureTable):
            return self.from_table(source).shape[1]
        return self.backbone_width

    def from_table(self, table: FeatureTable) -> np.ndarray:
        own, theirs = self.identity, identity_of(table)
        if own and theirs and own != theirs:
            raise InputError(
                f"the features are from another backbone: {theirs}, not {own}; name that one "
                "with --backbone and --input_size in `vpntk features`"
            )
        if own and self.descriptor == PLAIN and (last := (table.origin or {}).get("plain_width")):
            return table.features[:, -last:]
        return table.features

    def keep(self, source: Source) -> None:
        """Call it before the images are first read, so that they are decoded once."""
        if self.identity:
            source.keep((self.identity.input_size, 3))

    def extract(
        self, source: Source, labels: np.ndarray, program: Program | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One row for each example, and `labels` with −1 for those that could not be read."""
        if isinstance(source, FeatureTable):
            return self.from_table(source), labels
        size, program = self.known.input_size, program or self._plain_pass
        shape = {"size": size, "channels": 3, "batch_size": batch_size_for(size)}
        parts = devices.overlapped(
            lambda batch: (np.asarray(program(batch.pixels)), batch.labels),
            batches(source, labels, title="Features", **shape),
        )
        features, read = (np.concatenate(part)[: len(labels)] for part in zip(*parts, strict=True))
        return features, read

    def readable(
        self, source: Source, program: Program | None = None
    ) -> tuple[list[str], np.ndarray]:
        """The names and features of every example that can be read, labelled or not."""
        source.check()
        features, read = self.extract(source, np.zeros(len(source.names), np.int32), program)
        return list(itertools.compress(source.names, read >= 0)), features[read >= 0]

    def prior(self, source: Source, program: Program | None = None) -> Preprocessing | None:
        """The public centre and scales that training starts from. A feature file has its own."""
        if self.descriptor != MOMENTS:
            return None
        if isinstance(source, FeatureTable):
            return prior.from_json((source.origin or {})["prior"])
        size, program = self.known.input_size, program or self._plain_pass
        features = in_batches(program, prior.made_up_images(size), batch_size_for(size))
        return prior.prior_of(self.backbone, np.asarray(features), size)

    def _plain_pass(self, pixels: np.ndarray) -> jax.Array:
        return _features(self.backbone, devices.split_locally(pixels), self.descriptor)


def identity_of(table: FeatureTable) -> BackboneIdentity | None:
    """The backbone that `vpntk features` recorded."""
    try:
        return BackboneIdentity(**(table.origin or {})["backbone"])
    except (KeyError, TypeError):
        return None  # A user's own features, whose `origin` is something else.


def descriptor_in(table: FeatureTable) -> str:
    return MOMENTS if (table.origin or {}).get("descriptor") == MOMENTS else PLAIN


def extractor_for(
    source: Source,
    backbone: Choice | None = None,
    input_size: int | None = None,
    weights: Weights = None,
    quality: str | None = None,
) -> Extractor:
    """The backbone that was named; the quality's for images; for features, the one that they
    record, if any."""
    require_choice("quality", quality or "fast", QUALITIES)
    if backbone is not None and quality is not None:
        raise InputError("--quality chooses a backbone, so give either it or --backbone")
    descriptor = MOMENTS
    if isinstance(source, FeatureTable):
        known, descriptor = identity_of(source), descriptor_in(source)
        if known and not quality and (backbone is None or _names(backbone, known)):
            if input_size not in (None, known.input_size):
                raise InputError(f"the features are from another backbone or size: {known}")
            return Extractor(None, known, _with_module(weights, backbone), descriptor)
        if (backbone, input_size, weights, quality) == (None,) * 4:
            return Extractor()
    if backbone is None:
        backbone, usual = QUALITIES[quality or "fast"]
        input_size = usual if input_size is None else _nearest(backbone, input_size, weights)
    loaded, identity = load_backbone(backbone, input_size, weights)
    extractor = Extractor(loaded, identity, _with_module(weights, backbone), descriptor)
    if isinstance(source, FeatureTable) and extractor.width(source) != extractor.backbone_width:
        raise InputError(
            f"the features are {extractor.width(source)} wide, so they come from another backbone "
            f"than {identity.name}, whose are {extractor.backbone_width} wide"
        )
    return extractor


def _names(backbone: Any, known: BackboneIdentity) -> bool:
    return str(backbone) == known.name or is_same_backbone(known, backbone)


def _nearest(backbone: str, input_size: int, weights: Weights) -> int:
    """Whoever names no backbone cannot be asked to know which sizes it takes."""
    require_integer("input_size", input_size, 1, 1024)
    return nearest_input_size(backbone, input_size, weights)


def _with_module(weights: Weights, backbone: Choice | None) -> Weights:
    """A user's module is stored nowhere, so it is what loads the backbone again."""
    return backbone if isinstance(backbone, Module) else weights


@functools.partial(jax.jit, static_argnums=2)
def _features(backbone: Backbone, pixels: np.ndarray, descriptor: str) -> jax.Array:
    return describe(descriptor, backbone, jnp.asarray(to_signed(pixels)))
