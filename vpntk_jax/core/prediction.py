"""A classifier's answers on a source of examples. Nothing here is private."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, UInt8

from vpntk_jax.classifier import maps
from vpntk_jax.classifier.descriptors import MOMENTS
from vpntk_jax.classifier.extractor import Source
from vpntk_jax.classifier.novelty import novelty
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batch_size_for, batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.errors import InputError
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.runtime import devices

MAP_SIDE = 256


class Answers(NamedTuple):
    """For the examples that could be read."""

    names: list[str]
    probabilities: Float[np.ndarray, "example class"]
    decisions: Bool[np.ndarray, "example class"]
    novelty: Float[np.ndarray, "example"] | None


def opened_for(model: Classifier, data: Data, backbone: str | None, **reading: Any) -> Source:
    """Prepared as the model's own images were. If a `backbone` is named, it must be the model's."""
    reading["preparation"] = model.preparation
    source = open_source(data, usual_split="test", **reading)
    model.extractor_for(source, backbone)
    return source


def answers(model: Classifier, source: Source) -> Answers:
    return answers_from(model, *model.extractor.readable(source))


def answers_from(model: Classifier, names: list[str], features: np.ndarray) -> Answers:
    found = model.head.probabilities(features)
    said = np.asarray(model.head.decisions(found))
    return Answers(names, found, said, novelty(model.head.preprocessing, features))


class Mapped(NamedTuple):
    name: str
    features: Float[np.ndarray, "feature"]
    overlay: UInt8[np.ndarray, "side side 3"]


def mapped(model: Classifier, source: Source) -> Iterator[Mapped]:
    """Each readable image with where the model looked, from one pass of the backbone."""
    if not isinstance(source, ImageSource):
        raise InputError("--maps needs images, and these are features")
    if model.descriptor != MOMENTS:
        raise InputError(
            "this model reads one vector of each image and no positions, so it has no maps; a "
            "model that is trained on images by this version has"
        )
    source.check()
    return _mapped(model, source)


def _mapped(model: Classifier, source: ImageSource) -> Iterator[Mapped]:
    size, names = model.extractor.known.input_size, iter(source.names)
    shape = {"size": size, "channels": 3, "batch_size": batch_size_for(size)}
    head = devices.on_local_devices(model.head)
    shown = source.squares(max(size, MAP_SIDE), 3)
    every = np.zeros(len(source.names), np.int32)
    for pixels, read in batches(source, every, title="Maps", **shape):
        images = devices.split_locally(to_signed(pixels))
        found = maps.features_and_shares(model.extractor.backbone, head, images)
        rows = zip(read, *jax.device_get(found), names, shown, strict=False)
        for label, features, shares, name, picture in rows:
            if label >= 0 and picture is not None:
                yield Mapped(name, features, maps.overlay(picture, shares))
