"""Sensitive images through a backbone, under the row check."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vpntk_jax.boundary.classifier.noisy_gd import batch_size
from vpntk_jax.boundary.examples import PrivateData, pixel_batches
from vpntk_jax.classifier import prior
from vpntk_jax.classifier.descriptors import MOMENTS, describe
from vpntk_jax.classifier.extractor import Extractor, Program
from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.embedding.passes import features_of
from vpntk_jax.embedding.programs import unrounded
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.vit import hastened
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.runtime import devices


class Described(NamedTuple):
    rows: Rows  # With the column "features".
    prior: Preprocessing | None = None  # Public.


def described(data: PrivateData, extractor: Extractor) -> Described:
    if isinstance(data.source, FeatureTable):
        rows = data.rows(features=extractor.from_table(data.source))
        return Described(rows, extractor.prior(data.source))
    size = extractor.known.input_size
    shape = {"size": size, "channels": 3, "batch_size": batch_size_for(size)}
    read = pixel_batches(data, title="Features", **shape)
    return described_pixels(extractor.backbone, read, len(data.source.names))


def described_pixels(backbone: Backbone, batches: Iterable[Rows], count: int) -> Described:
    """The descriptors of the first `count` rows, from their "pixels" of any size, in 16 bits."""
    program, batches = RowProgram(_compact, hastened(backbone)), iter(batches)
    first = next(batches)
    each, side, _, channels = first.columns["pixels"].shape
    made_up = prior.made_up_images(side)[..., :channels]
    public = in_batches(lambda pixels: program({"pixels": pixels})["features"], made_up, each)
    rows = features_of(program, itertools.chain([first], batches), count)
    return Described(rows, prior.prior_of(backbone, public, side))


def checked_features(
    extractor: Extractor, source: ImageSource, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Preprocessing | None]:
    """As `Extractor.extract`, and the prior, for features that a later run will spend on."""
    with devices.above_the_boundary():
        program = _checked(extractor)
        return *extractor.extract(source, wanted, program), extractor.prior(source, program)


def _checked(extractor: Extractor) -> Program:
    program = RowProgram(_exact, extractor.backbone, descriptor=extractor.descriptor)
    return lambda pixels: program({"pixels": pixels})


def probabilities_of(
    extractor: Extractor, head: Head, source: ImageSource | FeatureTable
) -> np.ndarray:
    """For a holdout. NaN for an image that cannot be read."""
    read = np.zeros(len(source.names), np.int32)
    if isinstance(source, FeatureTable):
        features = extractor.from_table(source)
    else:
        features, read = extractor.extract(source, read, _checked(extractor))
    program, size = RowProgram(_probabilities, head), batch_size(features)
    found = in_batches(lambda some: program({"features": some}), features, size)
    return np.where(read[:, None] >= 0, found, np.nan)


def _exact(backbone: Backbone, batch: Columns, *, descriptor: str) -> Array:
    return describe(descriptor, backbone, jnp.asarray(to_signed(batch["pixels"])))


def _compact(backbone: Backbone, batch: Columns) -> dict[str, Array]:
    features = _exact(backbone, batch, descriptor=MOMENTS)
    return {"features": features.astype(jnp.float16)} | unrounded(features)


def _probabilities(head: Head, batch: Columns) -> Array:
    return head.compiled_probabilities(batch["features"])
