"""Opens what a run made, be it images or features."""

import csv
import dataclasses
import logging
import os
import pathlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.classifier.head import Head
from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.labels.classes import UNLABELLED, Classes, classes_of, distinct
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.reading import is_multi_label
from vpntk_jax.data.sources.features import FeatureTable, open_features
from vpntk_jax.data.sources.npz import Npz
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk import storage
from vpntk_jax.embedding.views import POOLED_VIEW, image_views
from vpntk_jax.errors import InputError
from vpntk_jax.evaluation.outcomes import Predictor, Probabilities, truth_of
from vpntk_jax.evaluation.probe import probe_head
from vpntk_jax.evaluation.scorers import image_scorer
from vpntk_jax.files import runs
from vpntk_jax.files.sample_table import (
    IMAGES_FOLDER,
    LABELS_FILE,
    METADATA_FILE,
    SHARED_FOLDER,
    read_sample_table,
)
from vpntk_jax.files.synthetic_features import FEATURES_FILE, Origin, read_origin
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.privacy.row_check import RowProgram

_log = logging.getLogger(__name__)


class Samples(NamedTuple):
    source: ImageSource | FeatureTable
    classes: Classes
    origin: Origin | None = None  # Of features.
    probabilities: Probabilities | None = None  # The labeller's.
    used: Collection[str] = ()  # The names of the run's backbones, where they are known.
    preparation: Preparation | None = None  # Of the run's real images, likewise.


def open_samples(synthetic: Data, reading: Reading) -> Samples:
    """`reading` is that of the real images, of which little applies."""
    kept = {name: reading.get(name, False) for name in ("skip_unreadable", "ignore_checks")}
    source, origin = open_synthetic(synthetic, multi_label=is_multi_label(reading), **kept)  # type: ignore[arg-type]
    if not source.multi_label and len(distinct(source.labels)) < 2:
        classes = Classes((UNLABELLED,), "given")
    else:
        classes = dataclasses.replace(classes_of(source), source="data")
    if (path := _path_of(synthetic)) is None:
        return Samples(source, classes)
    folder = path.resolve().parent
    prompts, release = (
        storage.load(file, kind).header if (file := folder / name).is_file() else {}
        for name, kind in ((runs.PROMPTS_FILE, "prompts"), (runs.RELEASE_FILE, "release"))
    )
    is_runs = path.resolve().name == IMAGES_FOLDER and isinstance(source, ImageSource)
    return Samples(
        source,
        classes,
        origin,
        _probabilities(folder, source, classes) if is_runs and not classes.unlabelled else None,
        set(_backbones_in([prompts, release])),
        Preparation.from_json(prompts.get("preparation")) if prompts else None,
    )


def open_synthetic(
    synthetic: Data, skip_unreadable: bool = False, **reading: Any
) -> tuple[ImageSource | FeatureTable, Origin | None]:
    """A run's samples bring their own findings; `multi_label` is for arrays."""
    if (path := _path_of(synthetic)) is not None:
        if origin := read_origin(path):
            multi_hot = len(Npz(path).layout("labels")[0]) == 2
            table = open_features(path, reading={"multi_label": multi_hot})
            assert table is not None
            return table, origin
        if path.is_dir():
            reading.pop("multi_label", None)
        if (path / METADATA_FILE).is_file() and (path / SHARED_FOLDER).is_dir():
            source = open_images(path / SHARED_FOLDER, skip_unreadable=skip_unreadable, **reading)
            return _with_findings(source, path), None
    return open_images(path or synthetic, skip_unreadable=skip_unreadable, **reading), None


def _backbones_in(value: object) -> Iterator[str]:
    """Their names, in whatever role a header gives them."""
    if isinstance(value, dict):
        if value.keys() >= {"name", "input_size", "sha256"}:
            yield value["name"]
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _backbones_in(part)


def _probabilities(
    folder: pathlib.Path, source: ImageSource | FeatureTable, classes: Classes
) -> Probabilities | None:
    """From the run's table, in the order of the samples and of their `classes`."""
    if (table := read_sample_table(folder)) is None:
        return None
    with (folder / LABELS_FILE).open(encoding="utf-8", errors="replace", newline="") as file:
        cells = {row[0]: row[2:] for row in csv.reader(file) if row}
    inside = f"{IMAGES_FOLDER}/" + f"{SHARED_FOLDER}/" * table.multi_label
    columns = {
        place: table.classes.index(str(n)) for n, place in classes.places(table.classes).items()
    }
    try:
        rows = (cells[inside + name] for name in source.names)
        found = np.array(
            [[row[columns[c]] for c in range(len(classes.names))] for row in rows], float
        )
    except (LookupError, ValueError):
        _log.warning("%s lacks some samples' probabilities, so none are used", folder / LABELS_FILE)
        return None
    # A class that has no samples takes its share away.
    return found if table.multi_label else (found + 1e-9) / (found + 1e-9).sum(1, keepdims=True)


def probe_scorer(
    table: FeatureTable, origin: Origin | None, classes: Classes, weights: storage.PathLike | None
) -> Predictor:
    assert origin is not None
    backbone = reload_backbone(origin.backbone, weights)
    head = probe_head(table.features, truth_of(table, classes), classes.multi_label)
    program = RowProgram(_scoring_probe, backbone, head)
    return image_scorer(program, origin.size, origin.channels)


def _scoring_probe(backbone: Backbone, head: Head, batch: Any) -> jax.Array:
    images = jnp.asarray(to_signed(batch["pixels"]))
    features = image_views(backbone, images, jnp.zeros((len(images), 2), jnp.int32))[POOLED_VIEW]
    return head.compiled_probabilities(features[:, 0])


def _path_of(synthetic: Data) -> pathlib.Path | None:
    """A run's folder stands for the samples in it."""
    if not (isinstance(synthetic, str | os.PathLike) and os.path.exists(synthetic)):
        return None
    path = pathlib.Path(synthetic)
    if not (path / runs.PRIVACY_FILE).is_file():
        return path
    for name in (IMAGES_FOLDER, FEATURES_FILE):
        if (path / name).exists():
            return path / name
    raise InputError(f"{path} holds no samples: draw some, or score a classifier with --model")


def _with_findings(source: ImageSource, images: pathlib.Path) -> ImageSource:
    table = read_sample_table(images.resolve().parent)
    if table is None or not table.multi_label:
        raise InputError(f"the samples' findings are in {LABELS_FILE}; keep it beside {images}")
    return dataclasses.replace(
        source,
        labels=[
            table.labels.get(f"{IMAGES_FOLDER}/{SHARED_FOLDER}/{name}") for name in source.names
        ],
        classes=table.classes,
        reading=source.reading | {"multi_label": True},
    )
