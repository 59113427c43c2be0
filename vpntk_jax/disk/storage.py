"""Our files: named arrays and a JSON header in safetensors, versioned and written atomically."""

import contextlib
import hashlib
import json
import os
import pathlib
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from vpntk_jax.errors import InputError

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 4

_HEADER = "vpntk"
_CHECKSUM = "checksum"
_OWNER_FILE, _OWNER_FOLDER = 0o600, 0o700


class Stored(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]
    checksum: str

    def section(self, name: str) -> dict[str, np.ndarray]:
        """The arrays stored as NAME/KEY, by key."""
        return section(self.arrays, name)


def section(arrays: Mapping[str, Any], name: str) -> dict[str, Any]:
    prefix = f"{name}/"
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def in_section(name: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{name}/{key}": value for key, value in arrays.items()}


def save(path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    write_bytes(path, encode(kind, header, arrays))


def encode(kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    text = json.dumps({"kind": kind, "version": FORMAT_VERSION, **header}, allow_nan=False)
    tensors = {name: np.asarray(value, order="C") for name, value in arrays.items()}
    tensors[_CHECKSUM] = np.frombuffer(_checksum(text, tensors), np.uint8)
    return safetensors.numpy.save(tensors, {_HEADER: text})


def load(path: PathLike, kind: str) -> Stored:
    if not os.path.isfile(path):
        raise InputError(f"no such {kind} file: {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[_HEADER]
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header, checksum = json.loads(text), arrays.pop(_CHECKSUM).tobytes()
        found, newer = header["kind"], header["version"] > FORMAT_VERSION
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} file") from error
    if newer:
        raise InputError(f"{path} has format version {header['version']}; upgrade vpntk-jax")
    if checksum != _checksum(text, arrays):
        raise InputError(f"{path} is damaged: its checksum does not match")
    if found != kind:
        raise InputError(f"{path} is a {found} file, not a {kind} file")
    return Stored(header, arrays, checksum.hex())


def header_of(path: PathLike) -> dict[str, Any]:
    """Without reading or checking the arrays. Empty for any file that is not ours."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return dict(json.loads((file.metadata() or {})[_HEADER]))
    except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError):
        return {}


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def write_bytes(path: PathLike, content: bytes, *, sensitive: bool = False) -> None:
    with replacing(path, sensitive=sensitive) as draft:
        draft.write_bytes(content)


@contextlib.contextmanager
def replacing(path: PathLike, *, sensitive: bool = False) -> Iterator[pathlib.Path]:
    """Yields a draft to write, which takes the place of `path` only once it is whole.

    A `sensitive` file, and any folder made for it, is its owner's alone from the first byte. Any
    other keeps the mode and the group of the file that it replaces.
    """
    draft = draft_of(path)
    make_folder(draft.parent, sensitive=sensitive)
    try:
        with _drafting(path, sensitive):
            yield draft
        adopt_draft(path)
    finally:
        draft.unlink(missing_ok=True)


def make_folder(path: PathLike, *, sensitive: bool = False) -> None:
    """With its parents. Those that exist keep their modes."""
    path = pathlib.Path(path)
    for folder in reversed((path, *path.parents)):
        if not folder.is_dir():
            folder.mkdir(_OWNER_FOLDER if sensitive else 0o777, exist_ok=True)


@contextlib.contextmanager
def _drafting(path: PathLike, sensitive: bool) -> Iterator[None]:
    draft = draft_of(path)
    old = os.stat(path) if os.path.isfile(path) and not sensitive else None
    draft.unlink(missing_ok=True)  # One that a kill left has a mode of its own.
    draft.touch(_OWNER_FILE if sensitive or old else 0o666, exist_ok=False)
    yield
    _sync(draft)
    if old and os.name == "posix":
        mode = stat.S_IMODE(old.st_mode)
        try:
            os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # Those rights were another group's.
        with contextlib.suppress(PermissionError):  # Some shared drives have no modes.
            draft.chmod(mode)


def draft_of(path: PathLike) -> pathlib.Path:
    path = pathlib.Path(path)
    return path.with_name(f".partial.{path.name}")


def write_draft(path: PathLike, content: bytes) -> None:
    """A draft that outlasts a power cut, or else none."""
    draft = draft_of(path)
    try:
        with _drafting(path, sensitive=False):
            draft.write_bytes(content)
        _sync_folder(draft.parent)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def adopt_draft(path: PathLike) -> None:
    _sync_folder(draft_of(path).replace(path).parent)


def is_whole(path: PathLike, kind: str) -> bool:
    try:
        load(path, kind)
    except InputError:
        return False
    return True


def _sync(file: pathlib.Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())


def _sync_folder(folder: pathlib.Path) -> None:
    """So that a power cut keeps a ledger's entry if it keeps the output."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def _checksum(header: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.digest()
