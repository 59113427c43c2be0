"""Saves a backbone's features of images."""

import logging
import pathlib
from collections.abc import Sequence
from typing import Unpack

from vpntk_jax.core.dataset import Data, Reading
from vpntk_jax.core.features import write_features
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import outputs
from vpntk_jax.files.features import is_features_file

_log = logging.getLogger(__name__)


def features(
    data: Data,
    *,
    out: PathLike,
    quality: str | None = None,
    backbone: PathLike | None = None,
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
      quality: as for `train`.
      backbone: as for `train`.
      input_size: as for `train`.
      weights: a folder with the backbone's files, in place of the hub.
      classes: the public list of classes, which `train` then takes from the file.
      person_column: saves each image's person, whom `train` then protects whole.
      person_pattern: the same, from the first group of this regular expression in file names.
      **reading: how to read `data`; see docs/data.md.
    """
    outputs.claim_sensitive(path := pathlib.Path(out), ".npz", is_features_file)
    choice = {
        "backbone": backbone,
        "input_size": input_size,
        "weights": weights,
        "quality": quality,
    }
    write_features(data, path, choice, classes, person_column, person_pattern, **reading)
    _log.warning("%s is as sensitive as the images: do not publish it", path)
    return path
