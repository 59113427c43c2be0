"""Strict reading of pretrained tensors."""

from collections.abc import Iterable, Mapping

import numpy as np

from vpntk_jax.errors import InputError


class Checkpoint:
    """Hands out tensors by name and shape, and reports every mismatch in one error."""

    def __init__(self, tensors: Mapping[str, np.ndarray], origin: str):
        self._unused = dict(tensors)
        self._origin = origin
        self._problems: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._unused

    def take(self, name: str, *shape: int | None) -> np.ndarray:
        """None in `shape` stands for any length."""
        tensor = self._unused.pop(name, None)
        if tensor is None:
            self._problems.append(f"missing {name}")
        elif tensor.ndim != len(shape) or any(
            wanted not in (None, found) for wanted, found in zip(shape, tensor.shape, strict=True)
        ):
            self._problems.append(f"{name} has shape {tensor.shape}, not {shape}")
        else:
            return tensor.astype(np.float32)
        # Lets the build go on, to find the other problems.
        return np.ones([length or 1 for length in shape], np.float32)

    def drop(self, names: Iterable[str]) -> None:
        """Marks tensors that the model has no use for, such as a classification head."""
        for name in names:
            self._unused.pop(name, None)

    def finish(self) -> None:
        problems = self._problems + [f"unexpected {name}" for name in sorted(self._unused)]
        if problems:
            raise InputError(f"{self._origin} does not fit the model: {'; '.join(problems)}")
