"""Loads a backbone strictly, and pins it by a hash of its files."""

import contextlib
import hashlib
import json
import logging
import os
import pathlib

import safetensors
import safetensors.numpy

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_integer
from vpntk_jax.models.backbones import configs
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.models.backbones.built_in import BACKBONES
from vpntk_jax.models.backbones.checkpoint import Checkpoint, RandomCheckpoint
from vpntk_jax.models.backbones.origins import (
    CONFIG,
    PREPROCESSOR,
    WEIGHTS,
    NoSuchFile,
    NotDownloaded,  # noqa: F401  Callers of this module catch it.
    Origin,
    origin_of,
    stored_name,
)

_MIN_INPUT_SIZE, _MAX_INPUT_SIZE = 28, 1024

_log = logging.getLogger(__name__)


def load_backbone(
    name: PathLike, input_size: int | None = None, weights: PathLike | None = None
) -> tuple[Backbone, BackboneIdentity]:
    """Loads a built-in name, a hub name or a folder. `weights` stands in for the hub."""
    name, origin = _chosen(name, weights)
    architecture, settings = _described(name, origin)
    if name not in BACKBONES and len(settings) == 1 and not configs.is_timm(_json(settings[0])):
        _log.warning("%s has no %s, so images get %s", name, PREPROCESSOR, architecture.scaling)
    size = _checked_size(name, architecture, input_size)
    path = origin.file(WEIGHTS)
    identity = BackboneIdentity(
        name=name,
        input_size=size,
        sha256=_digest([path, *settings]),
        revision=None if name in BACKBONES else origin.revision,
    )
    return _built(architecture, path, size), identity


def reload_backbone(identity: BackboneIdentity, weights: PathLike | None = None) -> Backbone:
    """Loads the very backbone that a release or a classifier was made with."""
    origin = origin_of(identity.name, weights, identity.revision)
    architecture, settings = _described(identity.name, origin)
    path = origin.file(WEIGHTS)
    if (found := _digest([path, *settings])) != identity.sha256:
        raise InputError(
            f"this was made with another backbone: {identity}, but the files in {path.parent} "
            f"have changed or are another model's (their hash is {found[:12]}); name the folder "
            "of the right ones with --weights"
        )
    return _built(architecture, path, identity.input_size)


def nearest_input_size(name: PathLike, wanted: int, weights: PathLike | None = None) -> int:
    """The size closest to `wanted` that the backbone can take."""
    step = _described(*_chosen(name, weights))[0].size_step
    return max(round(wanted / step), -(-_MIN_INPUT_SIZE // step)) * step


def blank_backbone(name: PathLike, input_size: int, weights: PathLike | None = None) -> Backbone:
    """For its shapes and its speed alone; no weights are downloaded."""
    name, origin = _chosen(name, weights)
    architecture = _described(name, origin)[0]
    return architecture.build(Checkpoint({}, name), _checked_size(name, architecture, input_size))


def write_random_weights(name: str, folder: PathLike) -> None:
    """Fills a `weights` folder for a built-in backbone, so that checks can run offline."""
    architecture, checkpoint = BACKBONES[name].architecture, RandomCheckpoint()
    architecture.build(checkpoint, architecture.usual_size)
    (own := pathlib.Path(folder, name)).mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(checkpoint.tensors, own / WEIGHTS)


def _chosen(backbone: PathLike, weights: PathLike | None) -> tuple[str, Origin]:
    name = stored_name(backbone)
    return name, origin_of(name, None if os.path.isabs(name) else weights)


def _described(name: str, origin: Origin) -> tuple[configs.Architecture, list[pathlib.Path]]:
    """The architecture, and the files that it was read from."""
    if name in BACKBONES:
        return BACKBONES[name].architecture, []
    paths = [origin.file(CONFIG)]
    if not configs.is_timm(_json(paths[0])):
        with contextlib.suppress(NoSuchFile):
            paths.append(origin.file(PREPROCESSOR))
    settings = [_json(path) for path in paths]
    try:
        return configs.architecture_of(*settings), paths
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"the config of {name} cannot be used: {error}") from error


def _json(path: pathlib.Path) -> configs.Config:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _checked_size(name: str, architecture: configs.Architecture, input_size: int | None) -> int:
    step = architecture.size_step
    usual = architecture.usual_size // step * step
    size = usual if input_size is None else input_size
    require_integer("input_size", size, max(min(_MIN_INPUT_SIZE, usual), 1), _MAX_INPUT_SIZE)
    if size % step:
        raise InputError(f"input_size must be a multiple of {step} for {name}: {size}")
    return int(size)


def _digest(paths: list[pathlib.Path]) -> str:
    """SHA-256 of the files, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _built(architecture: configs.Architecture, path: pathlib.Path, size: int) -> Backbone:
    try:
        checkpoint = Checkpoint(safetensors.numpy.load_file(path), str(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    backbone = architecture.build(checkpoint, size)
    checkpoint.finish()
    return backbone
