"""Opens what a run made, be it images or features."""

import dataclasses
import os
import pathlib
from typing import Any

import jax
import jax.numpy as jnp

from vpntk_jax.classifier.head import Head, compiled_inputs
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.sources.features import FeatureTable, open_features
from vpntk_jax.data.sources.npz import Npz
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk import storage
from vpntk_jax.embedding.views import POOLED_VIEW, image_views
from vpntk_jax.errors import InputError
from vpntk_jax.evaluation.outcomes import Predictor, truth_of
from vpntk_jax.evaluation.probe import probe_head
from vpntk_jax.evaluation.scorers import chances, image_scorer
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


def run_header(synthetic: Data) -> dict[str, Any]:
    """That of the prompts, where the samples still lie in their run's folder."""
    prompts = (path := _path_of(synthetic)) and path.resolve().parent / runs.PROMPTS_FILE
    return storage.load(prompts, "prompts").header if prompts and prompts.is_file() else {}


def used_backbones(header: dict[str, Any]) -> set[str]:
    return {header[role]["name"] for role in ("backbone", "labeller") if header.get(role)}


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
    logits = compiled_inputs(head.preprocessing, features[:, 0]) @ head.weights.T
    return chances(logits, head.multi_label)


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
