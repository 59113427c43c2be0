"""A linear head on frozen features, with the preprocessing that it was trained behind."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.special
from jaxtyping import Array, Bool, Float

from vpntk_jax.classifier import preprocessing
from vpntk_jax.classifier.preprocessing import (
    BIAS_INPUT,
    Features,
    Joined,
    Preprocessing,
    compiled_inputs,
    inputs_of,
)
from vpntk_jax.privacy.clipping import AnyArray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Remedies:
    centre: bool = True
    pca: int | None = None  # The number of components.
    reweight: bool | None = None  # With None, the noised counts decide.


class Head(NamedTuple):
    preprocessing: Preprocessing | Joined
    weights: Float[np.ndarray, "class input"]
    counts: Float[np.ndarray, "class"]  # Noised.
    # Only with several labels an image, where the counts do not add up to it. Noised.
    size: float | None = None
    # Whether the probabilities are for equally common classes, and not for those of `counts`.
    balanced: bool = False
    thresholds: Float[np.ndarray, "class"] | None = None  # See `decisions`.

    @property
    def multi_label(self) -> bool:
        return self.size is not None

    @property
    def width(self) -> int:
        return len(self.preprocessing.parts[0].centre)

    def shifted(self, offsets: Float[np.ndarray, "class"]) -> "Head":
        """With `offsets` added to the logits."""
        weights = self.weights.copy()
        weights[:, -1] += offsets / BIAS_INPUT
        return self._replace(weights=weights)

    def logits(self, features: Features) -> Float[np.ndarray, "example class"]:
        chunks = preprocessing.chunks(features)
        return np.concatenate([inputs_of(self.preprocessing, x) @ self.weights.T for x in chunks])

    def probabilities(self, features: Features) -> Float[np.ndarray, "example class"]:
        return np.exp(self.log_probabilities(features))

    def log_probabilities(self, features: Features) -> Float[np.ndarray, "example class"]:
        """Of a softmax, or with several labels an image, of one sigmoid for each."""
        logits = self.logits(features)
        if self.multi_label:
            return scipy.special.log_expit(logits)
        return scipy.special.log_softmax(logits, axis=1)

    def compiled_logits(self, features: Array) -> Float[Array, "example class"]:
        """In JAX, and differentiable."""
        return compiled_inputs(self.preprocessing, features) @ self.weights.T.astype(np.float32)

    def compiled_probabilities(self, features: Array) -> Float[Array, "example class"]:
        chances = jax.nn.sigmoid if self.multi_label else jax.nn.softmax
        return chances(self.compiled_logits(features))

    def decisions(self, probabilities: AnyArray) -> Bool[AnyArray, "example class"]:
        return decisions(probabilities, self.thresholds, self.multi_label)

    def to_arrays(self) -> dict[str, Any]:
        own = self._asdict() | {"preprocessing": None, "balanced": self.balanced or None}
        arrays = {name: value for name, value in own.items() if value is not None}
        return arrays | preprocessing.to_arrays(self.preprocessing)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        return cls(
            preprocessing.from_arrays(arrays),
            arrays["weights"],
            arrays["counts"],
            float(arrays["size"]) if "size" in arrays else None,
            "balanced" in arrays,
            arrays.get("thresholds"),
        )


def decisions(
    probabilities: AnyArray, thresholds: np.ndarray | None, multi_label: bool
) -> Bool[AnyArray, "example class"]:
    """Each label that passes its threshold; or the one class that is highest against its own.

    Without thresholds, all are one half. Takes NumPy's and JAX's arrays alike.
    """
    ratios = probabilities / (np.float32(0.5) if thresholds is None else thresholds)
    if multi_label:
        return ratios > 1
    return ratios.argmax(axis=1)[:, None] == np.arange(ratios.shape[1], dtype=np.int32)
