"""Strict reading of pretrained tensors."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vpntk_jax.errors import InputError, listed


class Checkpoint:
    """Hands out tensors by name and shape, and reports every mismatch in one error."""

    def __init__(self, tensors: Mapping[str, np.ndarray], origin: str):
        self._unused = dict(tensors)
        self._origin = origin
        self._problems: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._unused

    def strip_prefix(self, prefix: str) -> None:
        """A model that was saved with a head has its own tensors under a prefix."""
        self._unused = {name.removeprefix(prefix): value for name, value in self._unused.items()}

    def split_layer(self, name: str, parts: Sequence[str]) -> None:
        """Shares out a layer's outputs, if the checkpoint has it, equally among `parts`."""
        for kind in ("weight", "bias"):
            if (joined := self._unused.pop(f"{name}.{kind}", None)) is not None:
                pieces = np.array_split(np.atleast_1d(joined), len(parts))
                self._unused |= {f"{p}.{kind}": x for p, x in zip(parts, pieces, strict=True)}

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

    def drop_layers(self, *names: str) -> None:
        self.drop(f"{name}.{part}" for name in names for part in ("weight", "bias"))

    def finish(self) -> None:
        problems = self._problems + [f"unexpected {name}" for name in sorted(self._unused)]
        if problems:
            raise InputError(f"{self._origin} does not fit the model: {listed(problems)}")


class RandomCheckpoint(Checkpoint):
    """Makes up each tensor, at a scale that keeps activations near one, and keeps it."""

    def __init__(self, seed: int = 0):
        super().__init__({}, "random weights")
        self._random = np.random.default_rng(seed)
        self.tensors: dict[str, np.ndarray] = {}

    def take(self, name: str, *shape: int | None) -> np.ndarray:
        values = self._random.standard_normal([length or 1 for length in shape], np.float32)
        if values.ndim > 1:
            values /= values[0].size ** 0.5
        else:
            values /= 10
            values += not name.endswith(("bias", "mean"))
        self.tensors[name] = values
        return values
