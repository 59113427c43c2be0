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

    def take(self, name: str, *shape: int) -> np.ndarray:
        tensor = self._unused.pop(name, None)
        if tensor is None:
            self._problems.append(f"missing {name}")
        elif tensor.shape != shape:
            self._problems.append(f"{name} has shape {tensor.shape}, not {shape}")
        else:
            return tensor.astype(np.float32)
        return np.ones(shape, np.float32)  # Lets the build go on, to find the other problems.

    def drop(self, names: Iterable[str]) -> None:
        """Marks tensors that the model has no use for, such as a classification head."""
        for name in names:
            self._unused.pop(name, None)

    def finish(self) -> None:
        problems = self._problems + [f"unexpected {name}" for name in sorted(self._unused)]
        if problems:
            raise InputError(f"{self._origin} does not fit the model: {'; '.join(problems)}")
