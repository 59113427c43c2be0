"""Labels images with a classifier."""

import itertools
import logging
from collections.abc import Iterable
from typing import NamedTuple, Unpack

import numpy as np

from vpntk_jax.core import prediction
from vpntk_jax.core.dataset import Data, Reading
from vpntk_jax.disk import tables
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import outputs, predictions
from vpntk_jax.files.classifier import Classifier

_DIGITS = 6

_log = logging.getLogger(__name__)


class _Short(NamedTuple):
    file: str  # The path within the folder, or the row's number.
    label: str  # With several labels an image, all that it is given, joined by "|".
    probability: float  # Of that label; with several labels an image, of the likeliest.


class _Full(NamedTuple):
    file: str
    label: str
    probability: float
    probabilities: dict[str, float]  # By class.


class Prediction(_Short):
    unfamiliar: bool | None = None  # Unlike the training data; None if the model cannot tell.


class FullPrediction(_Full):
    unfamiliar: bool | None = None


def predict(
    model: PathLike,
    data: Data,
    *,
    out: PathLike | None = None,
    backbone: str | None = None,
    weights: PathLike | None = None,
    probabilities: bool = False,
    balanced: bool = False,
    maps: PathLike | None = None,
    **reading: Unpack[Reading],
) -> list[Prediction] | list[FullPrediction]:
    """Each example's label. Spends no budget, and does not protect `data`.

    Images are prepared as the model's own were, and decided at its operating point. Each result
    also has `unfamiliar`, which marks an image that is not like the training data.

    Args:
      model: a classifier's file or folder.
      data: one file, a folder of images at any depth, any other form that `train` takes, or an
        (images or features, None) pair.
      out: a .csv file for the result: file,label,probability,unfamiliar. It is sensitive.
      backbone: if given, the model must have been trained with it.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      probabilities: also give every class's, as a field and as columns p_CLASS. A model with
        several labels an image always does.
      balanced: decide as if all classes were equally common, so that rare ones are missed less.
      maps: a folder for pictures of where the model looked. They are as sensitive as the images.
      **reading: how to read `data`; see docs/data.md.
    """
    classifier = Classifier.load(model, backbone=weights)
    classifier = classifier.balanced() if balanced else classifier
    source = prediction.opened_for(classifier, data, backbone, **reading)
    if out is not None:
        outputs.claim_sensitive(out, ".csv", predictions.is_predictions_file)
    if maps is None:
        found = prediction.answers(classifier, source)
    else:
        outputs.claim_sensitive_folder(maps, data)
        for name in source.names:
            outputs.require_replaceable(predictions.map_path(maps, name), predictions.is_map)
        names, features = _write_maps(maps, prediction.mapped(classifier, source))
        found = prediction.answers_from(classifier, names, features)

    columns = classifier.classes if probabilities or classifier.multi_label else ()
    rows = _rows(classifier, found, bool(columns))
    if marked := sum(bool(row.unfamiliar) for row in rows):
        _log.warning(
            "%d of %d are not like the training data, so do not trust their labels; see `%s`",
            *(marked, len(rows), predictions.UNFAMILIAR),
        )
    if out is not None:
        last = [] if found.novelty is None else [predictions.UNFAMILIAR]
        header = [*predictions.COLUMNS, *(f"p_{name}" for name in columns), *last]
        tables.write_csv(out, header, map(_cells, rows), sensitive=True)
    return rows  # type: ignore[return-value]


def _write_maps(folder: PathLike, images: Iterable[prediction.Mapped]) -> tuple[list, np.ndarray]:
    names, features = [], []
    for image in images:
        predictions.write_map(predictions.map_path(folder, image.name), image.overlay)
        names.append(image.name)
        features.append(image.features)
    _log.warning("%s is as sensitive as the images: do not publish it", folder)
    return names, np.array(features)


def _rows(
    model: Classifier, found: prediction.Answers, full: bool
) -> list[Prediction | FullPrediction]:
    rounded = found.probabilities.astype(np.float64).round(_DIGITS).tolist()
    marks = [None] * len(rounded) if found.novelty is None else (found.novelty > 1).tolist()
    rows = []
    for name, each, said, mark in zip(found.names, rounded, found.decisions, marks, strict=True):
        label = "|".join(itertools.compress(model.classes, said))
        short = name, label, max(each) if model.multi_label else each[said.argmax()]
        by_class = dict(zip(model.classes, each, strict=True))
        row = FullPrediction(*short, by_class) if full else Prediction(*short)
        row.unfamiliar = mark
        rows.append(row)
    return rows


def _cells(row: Prediction | FullPrediction) -> list[object]:
    each = row.probabilities.values() if isinstance(row, FullPrediction) else ()
    return [*row[:3], *each, *([] if row.unfamiliar is None else [int(row.unfamiliar)])]
