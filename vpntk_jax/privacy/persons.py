"""From a bound on each image to a bound on each person."""

import collections
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int


def unit_weights(
    unit: str, persons: Sequence[str] | None, labels: Int[np.ndarray, "example"]
) -> Float[np.ndarray, "example"]:
    """Weights to apply after the clip: 1 for an image, or 1/k for each of a person's k images.

    A person's weights add up to 1 over all classes, so by the triangle inequality the person
    moves a sum by no more than one clip. They depend on that person's rows alone.

    >>> unit_weights("person", ["ann", "bo", "ann", "ann"], np.array([0, 0, 1, -1]))
    array([0.5, 1. , 0.5, 0. ])
    """
    if (unit == "person") != (persons is not None):
        raise RuntimeError(f"a budget for each {unit} does not fit these examples")
    used = labels >= 0
    if persons is None:
        return used.astype(np.float64)
    images = collections.Counter(p for p, counted in zip(persons, used, strict=True) if counted)
    return used / np.array([max(images[person], 1) for person in persons])
