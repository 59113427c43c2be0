"""Reads the arrays in PyTorch checkpoints and pickled .npy files, without running pickled code.

No name in a pickle is ever imported. The few that describe arrays stand for functions of this
file, and every other one for an inert placeholder.
"""

import functools
import io
import pathlib
import pickle
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from vpntk_jax.errors import InputError

_STORAGES = {"Float": "<f4", "Half": "<f2", "Double": "<f8", "Long": "<i8", "Int": "<i4"}


class _Inert:
    """Takes any arguments, items and state, and does nothing with them."""

    state: Any = None

    def __init__(self, *arguments: Any):
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


class _Tensor(_Inert):
    """Arguments: (key, dtype) of its storage, offset, shape, strides."""


class _Array(_Inert):
    """State: version, shape, dtype, whether column-major, and bytes or a list of objects."""


class _Scalar(_Inert):
    """Arguments: dtype, bytes."""


class _Dict(dict):
    """Unlike a plain dict it takes attributes, as PyTorch's state dicts have."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]):
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in _STORAGES:
            return np.dtype(_STORAGES[name.removesuffix("Storage")])
        if (module, name) == ("_codecs", "encode"):  # How protocol 2 writes bytes.
            return lambda text, _: text.encode("latin-1")
        known = {"OrderedDict": _Dict, "_rebuild_tensor_v2": _Tensor}
        # A new class each time, so that a pickle cannot change one that others use.
        base = (known | {"_reconstruct": _Array, "scalar": _Scalar}).get(name, _Inert)
        return type("Placeholder", (base,), {})

    def persistent_load(self, identity: Any) -> Any:
        if identity[0] == "module":  # A class, which is a placeholder already, and its source.
            return identity[1]
        _, dtype, key, *_ = identity
        self.dtypes[key] = dtype
        return key, dtype


def read_pickled(path: pathlib.Path) -> dict[str, Any]:
    """The dictionary in a .pth or .npy file, with its tensors and arrays as NumPy arrays."""
    try:
        with path.open("rb") as file:
            read = _npy if path.suffix == ".npy" else _zip if zipfile.is_zipfile(path) else _legacy
            content, storage = read(file)
            return {key: _resolved(value, storage) for key, value in content.items()}
    except OSError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{path} is damaged, or holds no dictionary of arrays") from error


def _npy(file: IO[bytes]) -> tuple[Any, Callable[[str], bytes]]:
    np.lib.format.read_magic(file)
    np.lib.format.read_array_header_1_0(file)
    return _Unpickler(file).load().state[-1][0], lambda _: b""


def _zip(file: IO[bytes]) -> tuple[Any, Callable[[str], bytes]]:
    archive = zipfile.ZipFile(file)
    (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
    storage = functools.cache(lambda key: archive.read(f"{index.removesuffix('.pkl')}/{key}"))
    return _Unpickler(io.BytesIO(archive.read(index))).load(), storage


def _legacy(file: IO[bytes]) -> tuple[Any, Callable[[str], bytes]]:
    """Before PyTorch 1.6: three pickles of preamble, the content, a list of keys, their bytes."""
    for _ in range(3):
        _Unpickler(file).load()
    reader = _Unpickler(file)
    content, storages = reader.load(), {}
    for key in _Unpickler(file).load():
        count = int.from_bytes(file.read(8), "little")
        storages[key] = file.read(count * reader.dtypes[key].itemsize)
    return content, storages.__getitem__


def _resolved(value: Any, storage: Callable[[str], bytes]) -> Any:
    if isinstance(value, _Tensor):
        (key, dtype), offset, shape, strides = value.arguments[:4]
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, storage(key), offset * dtype.itemsize, steps)
    if isinstance(value, _Array) and isinstance(value.state[-1], bytes):
        _, shape, dtype, column_major, content = value.state
        return _numbers(content, dtype).reshape(shape, order="F" if column_major else "C")
    if isinstance(value, _Scalar):
        return _numbers(value.arguments[1], value.arguments[0])[0]
    if isinstance(value, list):
        return [_resolved(item, storage) for item in value]
    return value


def _numbers(content: bytes, dtype: _Inert) -> np.ndarray:
    return np.frombuffer(content, dtype.state[1] + dtype.arguments[0])
