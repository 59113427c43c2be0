"""What one example adds to the held-out tallies, and the scores that their noised sums give.

Each contribution has norm 1 at most, and depends on its own row alone.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special
from jaxtyping import Float

from vpntk_jax.privacy.clipping import Factors, as_factors

# Of the bins that rank probabilities. More bins would tie fewer pairs, but each adds its noise.
_EDGES = scipy.special.expit([-5, -3.5, -2.25, -1, 0, 1, 2.25, 3.5, 5])
_BINS = len(_EDGES) + 1
_FEWEST_STDDEVS = 3.0  # Of noise, in a count that is divided by.


def shapes(classes: int, multi_label: bool) -> dict[str, tuple[int, ...]]:
    return {
        "holdout": (2,),  # Wrong and right decisions.
        "holdout/confusion": (classes, 2, 2) if multi_label else (classes, classes),
        "holdout/ranks": (classes, 2, _BINS),
    }


def group_shape(classes: int, multi_label: bool) -> tuple[int, ...]:
    """Wrong and right decisions; with two classes, for each of them."""
    return (2 if classes == 2 and not multi_label else 1, 2)


def contributions(columns: Mapping[str, np.ndarray]) -> dict[str, Factors]:
    """From "labels", as indices or multi-hot, "probabilities" and the model's "decisions"."""
    labels, probabilities, said = (columns[n] for n in ("labels", "probabilities", "decisions"))
    (rows, classes), multi_label = probabilities.shape, labels.ndim == 2
    truth = labels > 0 if multi_label else labels[:, None] == np.arange(classes)
    sides = np.stack([~truth, truth], axis=-1) * _side_weights(classes, multi_label)

    def by_side(places: np.ndarray, count: int) -> Factors:
        return as_factors((sides[..., None] * np.eye(count)[places][:, :, None]).reshape(rows, -1))

    if multi_label:
        right, confusion = (said == truth).mean(axis=1), by_side(said.astype(int), 2)
    else:
        right, confusion = (said & truth).sum(axis=1), Factors(truth[:, None], said[:, None])
    outcome = np.column_stack([1 - right, right])
    kind = truth if group_shape(classes, multi_label)[0] == 2 else np.ones((rows, 1))
    return {
        "holdout": as_factors(outcome),
        "holdout/groups": Factors(kind[:, None], outcome[:, None]),
        "holdout/confusion": confusion,
        "holdout/ranks": by_side(np.searchsorted(_EDGES, probabilities), _BINS),
    }


def scores(noised: Mapping[str, tuple[np.ndarray, float]], names: Sequence[str]) -> dict[str, Any]:
    """The content of holdout.json, from each tally's noised sum and standard deviation."""
    (decisions, stddev), (confusion, cell_stddev) = noised["holdout"], noised["holdout/confusion"]
    multi_label, classes = confusion.ndim == 3, len(names)
    sides = _side_weights(classes, multi_label)
    if multi_label:
        confusion, cell_stddev = confusion / sides[0], cell_stddev / sides[0]
    else:
        decisions, stddev, confusion = _reconciled(decisions, stddev, confusion, cell_stddev)
    size = max(decisions.sum(), 1)
    accuracy = float(np.clip(decisions[1] / size, 0, 1))
    recalls = np.diagonal(confusion, axis1=-2, axis2=-1) / np.maximum(confusion.sum(axis=-1), 1)
    ranks, rank_stddev = noised["holdout/ranks"]
    aucs, errors = _aucs(ranks / sides[:, None], rank_stddev / sides)
    # An AUC whose noise passes the whole range from chance to perfect says nothing.
    known = errors < 0.5
    result = {
        "accuracy": accuracy,
        "noise_stddev": float(min(np.hypot(accuracy, 1 - accuracy) * stddev / size, 1)),
        "noised_size": float(decisions.sum()),
        "classes": list(names),
        "multi_label": multi_label,
        "confusion_matrix": np.rint(confusion.clip(min=0)).astype(int).tolist(),
        "confusion_noise_stddev": float(cell_stddev),
        "balanced_accuracy": float(np.clip(recalls.clip(-1, 2).mean(), 0, 1)),
    }
    if not known.any():
        return result | {"auc": None, "auc_noise_stddev": None, "class_auc": dict.fromkeys(names)}
    each = zip(names, aucs.clip(0, 1).tolist(), known, strict=True)
    return result | {
        "auc": float(np.clip(aucs[known].mean(), 0, 1)),
        "auc_noise_stddev": float(np.linalg.norm(errors[known]) / known.sum()),
        "class_auc": {name: auc if is_known else None for name, auc, is_known in each},
    }


def group_scores(
    sums: Float[np.ndarray, "kind 2"], stddev: float, positive: int | None
) -> dict[str, float | None]:
    """One subgroup's part of holdout.json. A share that would be all noise is None."""

    def share(name: str, error: str, pair: np.ndarray, noise: float) -> dict[str, float | None]:
        if pair.sum() < _FEWEST_STDDEVS * noise:
            return {name: None, error: None}
        value = float(np.clip(pair[1] / pair.sum(), 0, 1))
        return {name: value, error: float(np.hypot(value, 1 - value) * noise / pair.sum())}

    result = share("accuracy", "noise_stddev", sums.sum(axis=0), stddev * len(sums) ** 0.5)
    if positive is not None and len(sums) == 2:
        for name, pair in (("sensitivity", sums[positive]), ("specificity", sums[1 - positive])):
            result |= share(name, f"{name}_noise_stddev", pair, stddev)
    return {"noised_size": float(sums.sum())} | result


def _side_weights(classes: int, multi_label: bool) -> Float[np.ndarray, "2"]:
    """Of a negative and of a positive. With one label, positives are few, so they weigh more."""
    return np.array([classes, classes] if multi_label else [2 * (classes - 1), 2]) ** -0.5


def _reconciled(
    decisions: np.ndarray, stddev: float, confusion: np.ndarray, cell_stddev: float
) -> tuple[np.ndarray, float, np.ndarray]:
    """Both tallies count wrong and right answers. Least squares makes them agree."""
    right = np.eye(len(confusion), dtype=int)
    cells, sums = np.bincount(right.ravel()), np.bincount(right.ravel(), confusion.ravel())
    trust = 1 / (1 + stddev**2 / (cells * cell_stddev**2))
    best = trust * decisions + (1 - trust) * sums
    return best, stddev * trust.max() ** 0.5, confusion + ((best - sums) / cells)[right]


def _aucs(
    counts: Float[np.ndarray, "class 2 bin"], stddevs: Float[np.ndarray, "2"]
) -> tuple[Float[np.ndarray, "class"], Float[np.ndarray, "class"]]:
    """Each class's AUC, with ties as halves, and its noise to first order.

    Noised counts may be negative, which scikit-learn refuses; raising them to 0 would bias it.
    """
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
    negatives, positives = (counts / totals).swapaxes(0, 1)
    below = negatives.cumsum(axis=-1) - negatives / 2
    above = 1 - positives.cumsum(axis=-1) + positives / 2
    aucs = (positives * below).sum(axis=-1)
    slopes = np.stack([above, below], axis=1).clip(0, 1) - aucs.clip(0, 1)[:, None, None]
    errors = np.linalg.norm(slopes * stddevs[:, None] / totals, axis=(1, 2))
    is_seen = (totals[..., 0] > 2 * stddevs * _BINS**0.5).all(axis=1)
    return aucs, np.where(is_seen, errors, np.inf)
