"""Keeps a head from ignoring its small classes. All of it follows from noised counts."""

import numpy as np
import scipy.special
from jaxtyping import Float

from vpntk_jax.classifier.descent import prevalences
from vpntk_jax.classifier.head import Head
from vpntk_jax.privacy.report import Noised

UNEVEN = 3.0  # From this ratio of class sizes on, a head is balanced unless the user says not.

_SMALLEST_COUNT = 3.0  # A noised count is believed down to this many of its standard deviations.
_SURE_COUNT, _WEAK_COUNT = 10.0, 15.0  # In the same unit.
_MILDLY = 1.5  # In place of `UNEVEN`, with a weak count.
_LARGEST_RATIO = 50.0  # Past it, an empty class would be given every doubtful image.


def class_sizes(counts: Noised) -> Float[np.ndarray, "class"]:
    """The counts, as far as they can be believed."""
    least = max(1, _SMALLEST_COUNT * counts.noise_stddev, counts.value.max() / _LARGEST_RATIO)
    return np.maximum(counts.value, least)


def is_uneven(counts: Noised) -> bool:
    """Under heavy noise a head learns little but the classes' sizes, so that far less than `UNEVEN`
    makes it ignore the small one."""
    sizes, noise = class_sizes(counts), counts.noise_stddev
    if sizes.min() < _WEAK_COUNT * noise and sizes.max() > _MILDLY * sizes.min() + 2 * noise:
        return True
    return bool(sizes.max() > UNEVEN * sizes.min())


def are_too_rough(counts: Noised) -> bool:
    """For `class_weights`. A small class that is counted a third short takes over the head."""
    return bool(np.quantile(counts.value, 0.5, method="lower") < _SURE_COUNT * counts.noise_stddev)


def class_weights(counts: Noised) -> Float[np.ndarray, "class"]:
    """Brings the large classes down to the median one.

    A weight cannot pass 1, so evening out a lone tiny class would silence all the others. What
    imbalance is left is taken up by the logits (arXiv 2007.07314).
    """
    sizes = class_sizes(counts)
    return np.minimum(np.quantile(sizes, 0.5, method="lower") / sizes, 1)


def prior_logits(head: Head, counts: Noised) -> Float[np.ndarray, "class"]:
    """What the classes' sizes add to the logits, by Bayes's rule."""
    if head.size is not None:
        return scipy.special.logit(prevalences(counts, head.size))
    logs = np.log(class_sizes(counts))
    return logs - logs.mean()


def balanced(head: Head, counts: Noised) -> Head:
    """The head for a population in which all classes are equally common."""
    if head.balanced:
        return head
    return head.shifted(-prior_logits(head, counts))._replace(balanced=True, thresholds=None)


def with_even_thresholds(head: Head, counts: Noised) -> Head:
    """With several labels an image: a rare one is given wherever it is likelier than usual."""
    shares = scipy.special.expit(prior_logits(head, counts))
    uneven = np.abs(scipy.special.logit(shares)) > np.log(UNEVEN)
    thresholds = np.where(uneven, shares, 0.5).astype(np.float32)
    return head._replace(thresholds=thresholds) if uneven.any() else head
