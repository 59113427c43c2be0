"""Features from either kind of input: images through a backbone, or a user's own."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import jax
import numpy as np

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batch_size_for, batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.models.backbones.loading import load_backbone, reload_backbone
from vpntk_jax.models.backbones.origins import stored_name
from vpntk_jax.runtime import devices

Source = ImageSource | FeatureTable
Program = Callable[[np.ndarray], jax.Array]

DEFAULT_BACKBONE = "dinov2_small"


@dataclasses.dataclass(frozen=True)
class Extractor:
    """A backbone, which need not be loaded until images come. Without an identity, it passes on
    a user's own features."""

    loaded: Backbone | None = None
    identity: BackboneIdentity | None = None
    weights: PathLike | None = None

    @functools.cached_property
    def backbone(self) -> Backbone:
        """On each of this host's devices, so that no batch copies it there."""
        return devices.on_local_devices(self.loaded or reload_backbone(self._known, self.weights))

    def width(self, source: Source) -> int:
        """Of the source's features. It refuses those that are known to be another backbone's."""
        if not isinstance(source, FeatureTable):
            return self.backbone_width
        own, theirs = self.identity, identity_of(source)
        if own and theirs and (own.sha256, own.input_size) != (theirs.sha256, theirs.input_size):
            raise InputError(f"the features are from another backbone: {theirs}, not {own}")
        return source.features.shape[1]

    @property
    def backbone_width(self) -> int:
        size = self._known.input_size
        images = np.zeros((1, size, size, 3), np.float32)
        return jax.eval_shape(_features, self.backbone, images).shape[1]

    def extract(
        self, source: Source, labels: np.ndarray, program: Program | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One row for each example, and `labels` with −1 for those that could not be read.

        `program` takes the place of the plain pass from images in [−1, 1] to features.
        """
        if isinstance(source, FeatureTable):
            return source.features, labels
        size, program = self._known.input_size, program or self._plain_pass
        shape = {"size": size, "channels": 3, "batch_size": batch_size_for(size)}
        parts = devices.overlapped(
            lambda batch: (np.asarray(program(to_signed(batch.pixels))), batch.labels),
            batches(source, labels, title="Features", **shape),
        )
        features, read = (np.concatenate(part)[: len(labels)] for part in zip(*parts, strict=True))
        return features, read

    def readable(self, source: Source) -> tuple[list[str], np.ndarray]:
        """The names and features of every example that can be read, labelled or not."""
        source.check()
        features, read = self.extract(source, np.zeros(len(source.names), np.int32))
        return list(itertools.compress(source.names, read >= 0)), features[read >= 0]

    def _plain_pass(self, images: np.ndarray) -> jax.Array:
        return _features(self.backbone, devices.split_locally(images))

    @property
    def _known(self) -> BackboneIdentity:
        if self.identity is None:
            raise InputError(
                "the classifier is for a user's own features, from an unknown backbone, so "
                "images cannot be used with it; give their features from the same backbone"
            )
        return self.identity


def identity_of(table: FeatureTable) -> BackboneIdentity | None:
    """The backbone that `vpntk features` recorded."""
    try:
        return BackboneIdentity(**(table.origin or {})["backbone"])
    except (KeyError, TypeError):
        return None  # A user's own features, whose `origin` is something else.


def extractor_for(
    source: Source, backbone: PathLike | None, input_size: int | None, weights: PathLike | None
) -> Extractor:
    """The backbone that was named; the default one for images; for features, the one that they
    record, if any."""
    if isinstance(source, FeatureTable):
        known = identity_of(source)
        if known and (backbone is None or stored_name(backbone) == known.name):
            if input_size in (None, known.input_size):
                return Extractor(None, known, weights)
            backbone = known.name
        if (backbone, input_size, weights) == (None, None, None):
            return Extractor()
    extractor = Extractor(*load_backbone(backbone or DEFAULT_BACKBONE, input_size, weights))
    if extractor.width(source) != extractor.backbone_width:
        raise InputError(
            f"the features are {extractor.width(source)} wide, so they come from another backbone "
            f"than {backbone or DEFAULT_BACKBONE}, whose are {extractor.backbone_width} wide"
        )
    return extractor


@jax.jit
def _features(backbone: Backbone, images: jax.Array) -> jax.Array:
    return backbone.features(images)
