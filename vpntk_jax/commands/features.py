"""Saves a backbone's features of images."""

import dataclasses
import logging
import pathlib
from collections.abc import Mapping, Sequence
from typing import Unpack

import jax
import numpy as np

from vpntk_jax.classifier.extractor import DEFAULT_BACKBONE, Extractor
from vpntk_jax.data.base import Reading
from vpntk_jax.data.checks.spending import before_spending
from vpntk_jax.data.labels.classes import classes_of, present
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.sources.features import FeatureTable, open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import outputs, runs
from vpntk_jax.files.features import is_features_file, save_features
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.loading import load_backbone
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.runtime import devices

_log = logging.getLogger(__name__)


def features(
    data: Data,
    *,
    out: PathLike,
    backbone: PathLike = DEFAULT_BACKBONE,
    input_size: int | None = None,
    weights: PathLike | None = None,
    classes: Sequence[str] | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    **reading: Unpack[Reading],
) -> pathlib.Path:
    """Writes the .npz file that `train`, `predict` and `diagnose` take, and returns its path.

    It spends nothing and protects nothing: the file is as sensitive as the images. It records the
    backbone and how the images were prepared, so a classifier that is trained on it takes images.

    Args:
      data: images as for `train`, with labels or without.
      out: an .npz file.
      backbone: a built-in name, or the hub name or folder of a ResNet, ViT or DINOv2.
      input_size: the backbone's input in pixels, by default its own.
      weights: a folder with the backbone's files, in place of the hub.
      classes: the public list of classes, which `train` then takes from the file.
      person_column: saves each image's person, whom `train` then protects whole.
      person_pattern: the same, from the first group of this regular expression in file names.
      **reading: how to read `data`; see docs/data.md.
    """
    source, path = open_source(data, person_column, **reading), pathlib.Path(out)
    if isinstance(source, FeatureTable):
        raise InputError("the data holds features already; give images")
    chosen = classes_of(source, classes, unlabelled=True)
    persons = persons_of(source, person_column, person_pattern)
    outputs.claim(path, ".npz", is_features_file)
    runs.warn_if_publishable(path)
    loaded, identity = load_backbone(backbone, input_size, weights)
    source.keep((identity.input_size, 3))
    # `train` will see no pixels, so their checks and the row check are made here.
    before_spending(source, chosen, persons)
    wanted = np.zeros(len(source.names), np.int32)
    if chosen.multi_label:  # A multi-hot row has no way to say "unknown".
        wanted[~present(chosen.indices(source.labels))] = -1
    with devices.above_the_boundary():
        program = RowProgram(_features, loaded)
        found, read = Extractor(loaded, identity).extract(
            source, wanted, lambda images: program({"images": images})
        )
    (rows,) = np.nonzero(read >= 0)
    kept = dataclasses.replace(source, persons=persons).subset(rows)
    save_features(path, found[rows], kept, chosen, identity)
    _log.warning("%s is as sensitive as the images: do not publish it", path)
    return path


def _features(backbone: Backbone, columns: Mapping[str, jax.Array]) -> jax.Array:
    return backbone.features(columns["images"])
