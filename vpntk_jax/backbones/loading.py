"""The backbones that we know, and where their weights come from."""

import dataclasses
import functools
import hashlib
import os
import pathlib
from collections.abc import Callable

import huggingface_hub
import safetensors
import safetensors.numpy

from vpntk_jax.backbones import vit
from vpntk_jax.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.backbones.checkpoint import Checkpoint
from vpntk_jax.backbones.resnet import ResNet
from vpntk_jax.errors import InputError, require_choice, require_integer

_WEIGHTS_FILE = "model.safetensors"
_DEFAULT_INPUT_SIZE = 224
_MAX_INPUT_SIZE = 1024


class NotDownloaded(InputError):
    """The hub cannot be reached, and nothing is cached."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Entry:
    repository: str
    revision: str
    build: Callable[[Checkpoint, int], Backbone]
    size_step: int = 1


BACKBONES = {
    "resnet18": _Entry(
        repository="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        build=functools.partial(ResNet, depths=(2, 2, 2, 2), bottleneck=False),
    ),
    "resnet50": _Entry(
        repository="timm/resnet50.a1_in1k",
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        build=functools.partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True),
    ),
    "vit_b16": _Entry(
        repository="google/vit-base-patch16-224",
        revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        build=functools.partial(vit.VisionTransformer, architecture=vit.VIT_B16),
        size_step=vit.VIT_B16.patch,
    ),
    "dinov2_small": _Entry(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        build=functools.partial(vit.VisionTransformer, architecture=vit.DINOV2_SMALL),
        size_step=vit.DINOV2_SMALL.patch,
    ),
}


def checked_input_size(name: str, input_size: int | None) -> int:
    """`input_size`, or the default, if the backbone can take it."""
    require_choice("backbone", name, BACKBONES)
    entry = BACKBONES[name]
    size = _DEFAULT_INPUT_SIZE if input_size is None else input_size
    require_integer("input_size", size, 28, _MAX_INPUT_SIZE)
    if size % entry.size_step:
        raise InputError(f"input_size must be a multiple of {entry.size_step} for {name}: {size}")
    return int(size)


def nearest_input_size(name: str, wanted: int) -> int:
    """The size closest to `wanted` that the backbone can take."""
    require_choice("backbone", name, BACKBONES)
    step = BACKBONES[name].size_step
    return round(wanted / step) * step


def load_backbone(
    name: str, input_size: int | None = None, weights: str | os.PathLike[str] | None = None
) -> tuple[Backbone, BackboneIdentity]:
    """Loads a backbone from the Hugging Face hub, or from the folder `weights`."""
    size = checked_input_size(name, input_size)
    path = _weights_path(name, weights)
    content = path.read_bytes()
    try:
        checkpoint = Checkpoint(safetensors.numpy.load(content), str(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    backbone = BACKBONES[name].build(checkpoint, size)
    checkpoint.finish()
    digest = hashlib.sha256(content).hexdigest()
    return backbone, BackboneIdentity(name=name, input_size=size, sha256=digest)


def blank_backbone(name: str, input_size: int) -> Backbone:
    """For its shapes alone; nothing is downloaded."""
    return BACKBONES[name].build(Checkpoint({}, name), checked_input_size(name, input_size))


def reload_backbone(
    identity: BackboneIdentity, weights: str | os.PathLike[str] | None = None
) -> Backbone:
    """Loads the very backbone that a release or a classifier was made with."""
    backbone, found = load_backbone(identity.name, identity.input_size, weights)
    if found != identity:
        raise InputError(
            f"this was made with another backbone: {identity}, not {found}; "
            "name the folder of the right weights with --weights"
        )
    return backbone


def _weights_path(name: str, weights: str | os.PathLike[str] | None) -> pathlib.Path:
    entry = BACKBONES[name]
    if weights is not None:
        own = pathlib.Path(weights, name)  # For a run with two backbones.
        path = (own if own.is_dir() else pathlib.Path(weights)) / _WEIGHTS_FILE
        if not path.is_file():
            raise InputError(f"no {_WEIGHTS_FILE} in {path.parent}; get it from {entry.repository}")
        return path
    try:
        return pathlib.Path(
            huggingface_hub.hf_hub_download(
                entry.repository, _WEIGHTS_FILE, revision=entry.revision
            )
        )
    except Exception as error:  # The hub's errors come from several libraries.
        raise NotDownloaded(
            f"the weights of {entry.repository} are not cached and could not be downloaded "
            f"({type(error).__name__}); connect, or name a folder that holds its "
            f"{_WEIGHTS_FILE} with --weights"
        ) from error
