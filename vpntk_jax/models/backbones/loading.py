"""Loads a backbone strictly, and pins it by a hash of its files."""

import contextlib
import hashlib
import json
import logging
import os
import pathlib
from collections.abc import Sequence
from typing import TypeAlias

import safetensors
import safetensors.numpy

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_integer
from vpntk_jax.models.backbones import configs, modules
from vpntk_jax.models.backbones.base import MODULE_PREFIX, Backbone, BackboneIdentity
from vpntk_jax.models.backbones.built_in import BACKBONES
from vpntk_jax.models.backbones.checkpoint import Checkpoint, RandomCheckpoint
from vpntk_jax.models.backbones.modules import Module
from vpntk_jax.models.backbones.origins import (
    CONFIG,
    PREPROCESSOR,
    WEIGHTS,
    Folder,
    NoSuchFile,
    NotDownloaded,  # noqa: F401  Callers of this module catch it.
    Origin,
    origin_of,
    remember,
    stored_name,
    stored_origin,
    typed_folder,
)

Choice: TypeAlias = PathLike | Module
# Where a run's backbones are found: a folder in place of the hub, the user's modules, or both.
# Each backbone takes what is meant for it.
Weights: TypeAlias = Choice | Sequence[Choice | None] | None

_MIN_INPUT_SIZE, _MAX_INPUT_SIZE, _MODULE_INPUT_SIZE = 28, 1024, 224

_log = logging.getLogger(__name__)


def load_backbone(
    backbone: Choice, input_size: int | None = None, weights: Weights = None
) -> tuple[Backbone, BackboneIdentity]:
    """Loads a built-in name, a hub name, a folder, or a Flax module: NNX, or bound Linen.

    A module gets NHWC images in [−1, 1]. Its methods `stages` and `features` are used, or else
    its call, which may give vectors, tokens or maps, or several of them from shallow to deep.
    """
    if isinstance(backbone, Module):
        if input_size is not None:
            require_integer("input_size", input_size, 1, _MAX_INPUT_SIZE)
        sizes = [input_size] if input_size else modules.sizes_near(backbone, _MODULE_INPUT_SIZE)
        own, name = modules.own_backbone(backbone, sizes), modules.name_of(backbone)
        sha256 = modules.hash_of(backbone)
        return own, BackboneIdentity(name=name, input_size=int(own.input_size), sha256=sha256)
    name, origin = _chosen(backbone, weights)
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
    return _built(architecture, origin, identity), identity


def reload_backbone(identity: BackboneIdentity, weights: Weights = None) -> Backbone:
    """Loads the very backbone that a release or a classifier was made with."""
    if identity.name.startswith(MODULE_PREFIX):
        given = [place for place in _places(weights) if isinstance(place, Module)]
        for module in given:
            if modules.hash_of(module) == identity.sha256:
                return modules.own_backbone(module, [identity.input_size])
        raise InputError(
            f"this was made with {'another' if given else 'a Flax module as its'} backbone: "
            f"{identity}; in Python, pass that module, with those very weights, as `weights`"
        )
    origin = stored_origin(identity, _folder(weights))
    architecture, settings = _described(identity.name, origin)
    path = origin.file(WEIGHTS)
    if (found := _digest([path, *settings])) != identity.sha256:
        raise InputError(
            f"this was made with another backbone: {identity}, but the files in {path.parent} "
            f"have changed or are another model's (their hash is {found[:12]}); name the folder "
            "of the right ones with --weights"
        )
    return _built(architecture, origin, identity)


def is_same_backbone(identity: BackboneIdentity, backbone: Choice) -> bool:
    """At any input size. Folders and modules go by their hashes, since their names may recur."""
    if isinstance(backbone, Module):
        return modules.hash_of(backbone) == identity.sha256
    if (folder := typed_folder(backbone)) is None:
        return os.fspath(backbone) == identity.name
    settings = _described(stored_name(backbone), Folder(folder))[1]
    if same := _digest([Folder(folder).file(WEIGHTS), *settings]) == identity.sha256:
        remember(folder, identity.sha256)
    return same


def nearest_input_size(backbone: Choice, wanted: int, weights: Weights = None) -> int:
    """The size closest to `wanted` that the backbone can take."""
    if isinstance(backbone, Module):
        return modules.own_backbone(backbone, modules.sizes_near(backbone, wanted)).input_size
    step = _described(*_chosen(backbone, weights))[0].size_step
    return max(round(wanted / step), -(-_MIN_INPUT_SIZE // step)) * step


def blank_backbone(backbone: Choice, input_size: int, weights: Weights = None) -> Backbone:
    """For its shapes and its speed alone; no weights are downloaded."""
    if isinstance(backbone, Module):
        return modules.own_backbone(backbone, [input_size])
    name, origin = _chosen(backbone, weights)
    architecture = _described(name, origin)[0]
    return architecture.build(Checkpoint({}, name), _checked_size(name, architecture, input_size))


def write_random_weights(name: str, folder: PathLike) -> None:
    """Fills a `weights` folder for a built-in backbone, so that checks can run offline."""
    architecture, checkpoint = BACKBONES[name].architecture, RandomCheckpoint()
    architecture.build(checkpoint, architecture.usual_size)
    (own := pathlib.Path(folder, name)).mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(checkpoint.tensors, own / WEIGHTS)


def _chosen(backbone: PathLike, weights: Weights) -> tuple[str, Origin]:
    if not isinstance(backbone, str | os.PathLike):
        raise InputError(
            "backbone must be a name, a folder, an NNX module or a bound Linen module, not "
            f"{type(backbone).__name__}"
        )
    name, folder = stored_name(backbone), typed_folder(backbone)
    return name, Folder(folder) if folder else origin_of(name, _folder(weights))


def _places(weights: Weights) -> Sequence[Choice | None]:
    return weights if isinstance(weights, list | tuple) else [weights]  # type: ignore[list-item]


def _folder(weights: Weights) -> PathLike | None:
    return next((x for x in _places(weights) if isinstance(x, str | os.PathLike)), None)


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


def _built(
    architecture: configs.Architecture, origin: Origin, identity: BackboneIdentity
) -> Backbone:
    path = origin.file(WEIGHTS)
    try:
        checkpoint = Checkpoint(safetensors.numpy.load_file(path), str(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    backbone = architecture.build(checkpoint, identity.input_size)
    checkpoint.finish()
    if isinstance(origin, Folder) and identity.name not in BACKBONES:
        remember(origin.path, identity.sha256)
    return backbone
