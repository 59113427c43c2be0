"""Labels images so that each class meets its quota, with probabilities that agree."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.special
from jaxtyping import Bool, Float, Int

from vpntk_jax.files.sample_table import Sample

_BALANCING_ROUNDS = 30
_AGREEING_ROUNDS, _AGREED = 200, 0.002  # The second is a class's relative error.
_LEAD = 0.1  # In logits: the least by which a label leads its row.


def quotas(total: int, shares: Float[np.ndarray, "class"]) -> Int[np.ndarray, "class"]:
    """`total` split in proportion to `shares`. Every class gets one, if there are enough.

    >>> quotas(10, np.array([1, 1, 1])), quotas(10, np.array([100, 0, 1]))
    (array([4, 3, 3]), array([8, 1, 1]))
    """
    least = int(total >= len(shares))
    exact = (total - least * len(shares)) * shares / shares.sum()
    counts = least + np.floor(exact).astype(int)
    counts[np.argsort(np.floor(exact) - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def balanced(
    scores: Float[np.ndarray, "image class"], shares: Float[np.ndarray, "class"]
) -> Float[np.ndarray, "image class"]:
    """Log-probabilities that give the classes these shares, by Sinkhorn's iteration."""
    scores = scores.astype(np.float64)
    for _ in range(_BALANCING_ROUNDS):
        scores += np.log(shares) - scipy.special.logsumexp(scores, axis=0)
        scores = scipy.special.log_softmax(scores, axis=1)
    return scores


def assign(
    scores: Float[np.ndarray, "image class"], wanted: Int[np.ndarray, "class"]
) -> Int[np.ndarray, "image"]:
    """Each image's class, or −1 once the quotas are full. The surest images are taken first.

    The scores, which are logits, are first shifted class by class until they agree with the
    quotas, so that a scorer's own bias can starve no class.
    """
    left = wanted[wanted > 0].copy()
    scores = balanced(scores[:, wanted > 0], left)
    labels = np.full(len(scores), -1)
    while left.any() and (free := np.flatnonzero(labels < 0)).size:
        choices = np.where(left > 0, scores[free], -np.inf).argmax(axis=1)
        for label in np.unique(choices):
            rows = free[choices == label]
            taken = rows[np.argsort(-scores[rows, label], kind="stable")[: left[label]]]
            labels[taken] = label
            left[label] -= len(taken)
    return np.where(labels >= 0, np.flatnonzero(wanted)[labels], -1)


def agreeing(
    scores: Float[np.ndarray, "image class"], labels: Int[np.ndarray, "image"]
) -> Float[np.ndarray, "image class"]:
    """Probabilities that are highest at each image's label, and add up to each class's count.

    A labeller's own follow the sensitive data's proportions, and not the samples'. Each class's
    logits are shifted, and a label that still trails in its row is lifted just to the lead.
    """
    present, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    is_label, found = labels[:, None] == np.arange(len(present)), np.zeros(scores.shape)
    logits = balanced(scores[:, present], counts)
    for _ in range(_AGREEING_ROUNDS):
        least = np.where(is_label, -np.inf, logits).max(axis=1, keepdims=True) + _LEAD
        chances = scipy.special.softmax(np.where(is_label, np.maximum(logits, least), logits), 1)
        errors = np.log(counts / chances.sum(axis=0))
        if np.abs(errors).max() < _AGREED:
            break
        logits += errors
    found[:, present] = chances
    return found


def labelled(
    pixels: Iterable[np.ndarray],
    labels: Int[np.ndarray, "image"],
    scores: Float[np.ndarray, "image group"] | None,
    groups: int,
    multi_label: bool,
) -> Iterator[Sample]:
    """`scores` are logits or, with several labels an image, each group's log-probability; the last
    group is then "no finding", and the scores alone decide. Without scores, labels are certain."""
    chances, findings = np.eye(groups)[labels], [None] * len(labels)
    if multi_label and scores is None:
        chances, findings = chances[:, :-1], list(chances[:, :-1] > 0)
    elif multi_label and scores is not None:
        own = np.exp(scores[:, :-1].astype(np.float64)).clip(1e-9, 1 - 1e-9)
        marks = findings_of(own)
        pairs = zip(np.log(np.stack([1 - own.T, own.T], axis=-1)), marks.T, strict=True)
        chances = np.column_stack([agreeing(two, has.astype(int))[:, 1] for two, has in pairs])
        findings = list(marks)
    elif scores is not None:
        chances = agreeing(scores, labels)
    return map(Sample, labels.tolist(), pixels, chances, findings)


def findings_of(chances: Float[np.ndarray, "image class"]) -> Bool[np.ndarray, "image class"]:
    """Gives each finding to as many images as its chances add up to, and to the likeliest. A fixed
    threshold would give a rare finding to none.

    >>> findings_of(np.array([[0.9, 0.1], [0.8, 0.3], [0.2, 0.1]])).astype(int).tolist()
    [[1, 0], [1, 1], [0, 0]]
    """
    ranks = np.argsort(-chances, axis=0, kind="stable").argsort(axis=0)
    return ranks < np.maximum(np.rint(chances.sum(axis=0)), 1)
