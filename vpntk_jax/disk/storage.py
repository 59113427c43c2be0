"""Our files: named arrays and a JSON header in safetensors, versioned and written atomically."""

import contextlib
import hashlib
import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from vpntk_jax.errors import InputError

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 3

_HEADER = "vpntk"
_CHECKSUM = "checksum"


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


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[pathlib.Path]:
    """Yields a draft to write, which takes the place of `path` only once it is whole."""
    draft = draft_of(path)
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        _sync(draft)
        adopt_draft(path)
    finally:
        draft.unlink(missing_ok=True)


def draft_of(path: PathLike) -> pathlib.Path:
    path = pathlib.Path(path)
    return path.with_name(f".partial.{path.name}")


def write_draft(path: PathLike, content: bytes) -> None:
    """A draft that outlasts a power cut, or else none."""
    draft = draft_of(path)
    try:
        draft.write_bytes(content)
        _sync(draft)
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
