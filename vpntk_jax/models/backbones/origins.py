"""Where a backbone's files are: in a folder, or on the Hugging Face hub."""

import dataclasses
import os
import pathlib
import re

import huggingface_hub

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.built_in import BACKBONES

WEIGHTS, CONFIG, PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class NotDownloaded(InputError):
    """The hub cannot be reached, and nothing is cached."""


class NoSuchFile(InputError):
    pass


@dataclasses.dataclass(frozen=True)
class Folder:
    path: pathlib.Path
    revision: None = None

    def file(self, name: str) -> pathlib.Path:
        if not self.path.is_dir():
            raise NoSuchFile(f"no backbone's folder at {self.path}; say where it is with --weights")
        if not (self.path / name).is_file():
            raise _no_such_file(name, self.path)
        return self.path / name


@dataclasses.dataclass(frozen=True)
class Hub:
    repository: str
    revision: str | None

    def file(self, name: str) -> pathlib.Path:
        try:
            found = huggingface_hub.hf_hub_download(self.repository, name, revision=self.revision)
        except huggingface_hub.errors.RemoteEntryNotFoundError as error:
            raise _no_such_file(name, self.repository) from error
        except Exception as error:  # The hub's errors come from several libraries.
            raise NotDownloaded(
                f"{name} of {self.repository} is not cached and could not be downloaded "
                f"({type(error).__name__}); check the name and connect (`hf auth login` for a "
                "gated model), or name a folder that holds its files with --weights"
            ) from error
        return pathlib.Path(found)


Origin = Folder | Hub


def stored_name(backbone: PathLike) -> str:
    """The name under which stored files know what a user typed."""
    name = os.fspath(backbone)
    if name in BACKBONES:
        return name
    if name and (folder := pathlib.Path(name).expanduser()).is_dir():
        return str(folder.resolve())
    if _HUB_NAME.fullmatch(name):
        return name
    raise InputError(
        f"backbone must be one of {', '.join(BACKBONES)}, a hub name such as microsoft/resnet-50, "
        f"or a folder that exists, not {name!r}"
    )


def origin_of(name: str, weights: PathLike | None, revision: str | None = None) -> Origin:
    """For a stored name. In a run with two backbones, `weights` has a subfolder for each."""
    if weights is not None:
        own = pathlib.Path(weights, pathlib.Path(name).name)
        if own.is_dir():
            return Folder(own)
        for_another = any(pathlib.Path(weights, other).is_dir() for other in BACKBONES)
        if name in BACKBONES or not for_another:
            return Folder(pathlib.Path(weights))
    if name in BACKBONES:
        return Hub(BACKBONES[name].repository, BACKBONES[name].revision)
    if not _HUB_NAME.fullmatch(name):
        return Folder(pathlib.Path(name))
    # The cache keeps a commit's files in a folder of its name.
    return Hub(name, revision or Hub(name, None).file(CONFIG).parent.name)


def _no_such_file(name: str, place: object) -> NoSuchFile:
    hint = " (pickled and sharded checkpoints are not read)" if name == WEIGHTS else ""
    return NoSuchFile(f"no {name} in {place}{hint}; transformers' save_pretrained writes one")
