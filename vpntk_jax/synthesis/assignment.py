"""Deals images out to classes that each have a quota."""

import numpy as np
import scipy.special
from jaxtyping import Float, Int

_BALANCING_ROUNDS = 30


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


def assign(
    scores: Float[np.ndarray, "image class"], wanted: Int[np.ndarray, "class"]
) -> Int[np.ndarray, "image"]:
    """Each image's class, or −1 once the quotas are full. The surest images are taken first.

    The scores, which are logits, are first shifted class by class until they agree with the
    quotas, so that a scorer's own bias can starve no class.
    """
    scores, room = scores[:, wanted > 0].astype(np.float64), wanted[wanted > 0].copy()
    for _ in range(_BALANCING_ROUNDS):
        scores += np.log(room) - scipy.special.logsumexp(scores, axis=0)
        scores = scipy.special.log_softmax(scores, axis=1)
    labels = np.full(len(scores), -1)
    while room.any() and (free := np.flatnonzero(labels < 0)).size:
        choices = np.where(room > 0, scores[free], -np.inf).argmax(axis=1)
        for label in np.unique(choices):
            rows = free[choices == label]
            taken = rows[np.argsort(-scores[rows, label], kind="stable")[: room[label]]]
            labels[taken] = label
            room[label] -= len(taken)
    return np.where(labels >= 0, np.flatnonzero(wanted)[labels], -1)
