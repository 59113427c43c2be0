"""Opens whatever a user names as data."""

import os
import pathlib

import numpy as np

from vpntk_jax.data import arrays, folders
from vpntk_jax.data.base import ImageSource
from vpntk_jax.errors import InputError

Data = str | os.PathLike[str] | tuple[np.ndarray, np.ndarray | None]

_DIGITS = {"digits": False, "digits:train": False, "digits:test": True}


def open_images(
    data: Data, *, value_range: tuple[float, float] | None = None, skip_unreadable: bool = False
) -> ImageSource:
    """Opens a folder, an .npz file, an (images, labels) pair, "digits" or "digits:test"."""
    if isinstance(data, tuple | list) and len(data) == 2:
        return arrays.from_arrays(*data, value_range)
    if not isinstance(data, str | os.PathLike):
        raise InputError("data must be a folder, an .npz file or an (images, labels) pair")
    path = pathlib.Path(data)
    if isinstance(data, str) and data in _DIGITS:
        if path.exists():
            raise InputError(
                f"{data} is both built in and a path here; write ./{data} for the path"
            )
        return _digits(held_out=_DIGITS[data])
    if not os.fspath(data) or not path.exists():
        raise InputError(f"no such folder or file: {os.fspath(data)!r}")
    if path.is_dir():
        return folders.from_folder(path, skip_unreadable)
    if path.suffix.lower() == ".npz":
        return arrays.from_npz(path, value_range)
    raise InputError(f"{path} is neither a folder of images nor an .npz file")


def _digits(held_out: bool) -> ImageSource:
    """scikit-learn's 1,797 digits (Alpaydin and Kaynak, UCI); every fifth is held out."""
    import sklearn.datasets  # Slow to import, and only the demo needs it.

    digits = sklearn.datasets.load_digits()
    chosen = (np.arange(len(digits.target)) % 5 == 0) == held_out
    return arrays.from_arrays(digits.images[chosen], digits.target[chosen], (0, 16))
