"""Where a backbone's files are: in a folder, or on the Hugging Face hub."""

import contextlib
import dataclasses
import os
import pathlib
import re

import huggingface_hub
import platformdirs
import safetensors

from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.base import BackboneIdentity, folder_name
from vpntk_jax.models.backbones.built_in import BACKBONES

WEIGHTS, CONFIG, PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SHA256 = re.compile(r"[0-9a-f]{64}")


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
            known = huggingface_hub.try_to_load_from_cache(
                self.repository, name, revision=self.revision
            )
            if not isinstance(known, str | None):  # Offline, the cache knows that there is none.
                raise _no_such_file(name, self.repository) from error
            raise NotDownloaded(
                f"{name} of {self.repository} is not cached and could not be downloaded "
                f"({type(error).__name__}); check the name and connect (`hf auth login` for a "
                "gated model), or name a folder that holds its files with --weights"
            ) from error
        return pathlib.Path(found)


Origin = Folder | Hub


def typed_folder(backbone: PathLike) -> pathlib.Path | None:
    """The folder that a user typed, or None for a built-in or hub name."""
    name = os.fspath(backbone)
    if name in BACKBONES:
        return None
    if name and (folder := pathlib.Path(name).expanduser()).is_dir():
        return folder.resolve()
    if _HUB_NAME.fullmatch(name):
        return None
    raise InputError(
        f"backbone must be one of {', '.join(BACKBONES)}, a hub name such as microsoft/resnet-50, "
        f"or a folder that exists, not {name!r}"
    )


def stored_name(backbone: PathLike) -> str:
    """The name under which stored files know what a user typed."""
    folder = typed_folder(backbone)
    return os.fspath(backbone) if folder is None else folder_name(folder)


def origin_of(name: str, weights: PathLike | None, revision: str | None = None) -> Origin:
    """For a built-in or hub name."""
    if folder := _among(weights, name):
        return folder
    if name in BACKBONES:
        return Hub(BACKBONES[name].repository, BACKBONES[name].revision)
    # The cache keeps a commit's files in a folder of its name.
    return Hub(name, revision or Hub(name, None).file(CONFIG).parent.name)


def stored_origin(identity: BackboneIdentity, weights: PathLike | None) -> Origin:
    """A folder is looked for in `weights`, and else where this user last had it."""
    if identity.name in BACKBONES or _HUB_NAME.fullmatch(identity.name):
        return origin_of(identity.name, weights, identity.revision)
    if folder := _among(weights, identity.name):
        return folder
    for path in (_remembered(identity.sha256), identity.stored_path):
        if path and os.path.isdir(path):
            return Folder(pathlib.Path(path))
    raise NoSuchFile(
        f"no backbone's folder is known for {identity}; say where it is with --weights"
    )


def remember(folder: pathlib.Path, sha256: str) -> None:
    """A path may name a user or a study, so it stays on this machine. It only saves a flag."""
    with contextlib.suppress(OSError):
        _state_folder().mkdir(0o700, parents=True, exist_ok=True)
        storage.write_bytes(_state_folder() / "backbones" / sha256, os.fsencode(folder.resolve()))


def _remembered(sha256: str) -> str | None:
    note = _state_folder() / "backbones" / sha256
    return os.fsdecode(note.read_bytes()) if _SHA256.fullmatch(sha256) and note.is_file() else None


def _state_folder() -> pathlib.Path:
    return platformdirs.user_state_path("vpntk-jax")


def _among(weights: PathLike | None, name: str) -> Folder | None:
    """A run has several backbones. `weights` holds one's files, or a subfolder for each of some."""
    if weights is None:
        return None
    folder = pathlib.Path(weights).expanduser()
    if (own := folder / pathlib.Path(name).name).is_dir():
        return Folder(own)
    if (folder / WEIGHTS).is_file():
        for_another = name in BACKBONES and _lacks(folder / WEIGHTS, BACKBONES[name].telltale)
    else:
        for_another = any(folder.glob(f"*/{WEIGHTS}"))
    return None if for_another else Folder(folder)


def _lacks(path: pathlib.Path, tensor: str) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return not any(name.endswith(tensor) for name in file.keys())  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _no_such_file(name: str, place: object) -> NoSuchFile:
    hint = " (pickled and sharded checkpoints are not read)" if name == WEIGHTS else ""
    return NoSuchFile(f"no {name} in {place}{hint}; transformers' save_pretrained writes one")
