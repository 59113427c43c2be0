"""holdout.json: the noised scores on held-out images."""

import json
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError

HOLDOUT_FILE = "holdout.json"

_FRACTIONS = ("accuracy", "noise_stddev", "balanced_accuracy", "auc", "auc_noise_stddev")


def write_holdout(folder: pathlib.Path, scores: Mapping[str, Any]) -> None:
    storage.write_bytes(folder / HOLDOUT_FILE, storage.json_bytes(scores))


def read_holdout(folder: pathlib.Path) -> dict[str, Any] | None:
    """Files from before format version 3 hold the accuracy alone."""
    path = folder / HOLDOUT_FILE
    if not path.is_file():
        return None
    try:
        scores = json.loads(path.read_bytes())
        _check(scores)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, and its one look at the held-out images cannot be repeated; "
            "restore it from a copy, or delete it"
        ) from error
    return scores


def _check(scores: dict[str, Any]) -> None:
    optional = [*map(scores.get, _FRACTIONS), *scores.get("class_auc", {}).values()]
    fractions = [scores["accuracy"], scores["noise_stddev"], *filter(None, optional)]
    if not (isinstance(scores["model"], str) and all(0 <= value <= 1 for value in fractions)):
        raise ValueError("a score is out of its range")
    if "confusion_matrix" in scores:
        classes, matrix = len(scores["classes"]), np.array(scores["confusion_matrix"])
        shaped = matrix.shape in ((classes, classes), (classes, 2, 2)) and matrix.dtype.kind == "i"
        if not (shaped and scores["confusion_noise_stddev"] > 0):
            raise ValueError("the confusion matrix does not fit the classes")
