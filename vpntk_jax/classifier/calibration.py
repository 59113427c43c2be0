"""Makes a head's probabilities mean what they say. All but one noised sum is post-processing.

Clipping caps the cost of a confident mistake, so where classes overlap the head grows too sure.
Few steps leave it too unsure. One factor on all logits repairs both, and changes no decision.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vpntk_jax.classifier.descent import class_weights, sigmoids_for
from vpntk_jax.classifier.head import Head, compiled_inputs
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised
from vpntk_jax.privacy.rows import Columns

FACTORS = 2.0 ** np.arange(-2, 3)  # On the logits.
CLIP = len(FACTORS) ** 0.5

_SHARES = (0.002, 0.03)
_WANTED_NOISE, _USELESS_NOISE = 0.01, 0.05  # On a mean confidence.
_LOG_FACTOR_STDDEV = 0.25  # What is expected before the sum is seen, on the cautious side.


def share_for(size: float, noise_multiplier: float) -> float:
    """Of the budget, or 0 where noise would drown it. `noise_multiplier` is for all of that."""
    noise = noise_multiplier * CLIP / size
    if noise > _USELESS_NOISE * _SHARES[1] ** 0.5:
        return 0.0
    return float(np.clip((noise / _WANTED_NOISE) ** 2, *_SHARES))


def probabilities(head: Head, batch: Columns) -> Array:
    return (jax.nn.sigmoid if head.multi_label else jax.nn.softmax)(_logits(head, batch))


def overconfidence(head: Head, batch: Columns) -> dict[str, Factors]:
    """For each factor, the confidence in a row's decisions less the share of them that is right."""
    logits, labels = _logits(head, batch), batch["labels"]
    factors = jnp.asarray(FACTORS, logits.dtype)[:, None]
    if head.multi_label:
        right = ((logits > 0) == (labels > 0)).mean(axis=1)
        sure = jax.nn.sigmoid(jnp.abs(logits)[:, None] * factors).mean(axis=2)
    else:
        right = logits.argmax(axis=1) == labels
        sure = jax.nn.softmax(logits[:, None] * factors).max(axis=2)
    return {"calibration": as_factors(sure - right[:, None])}


def calibrated(head: Head, gaps: Noised) -> Head:
    """With the factor that closes the gap, drawn towards 1 as far as the gap may be noise."""
    known = np.log(FACTORS)
    tried = np.linspace(known[0], known[-1], 201)
    misfit = np.interp(tried, known, gaps.value) / gaps.noise_stddev
    best = tried[np.argmin(misfit**2 + (tried / _LOG_FACTOR_STDDEV) ** 2)]
    return head._replace(weights=head.weights * np.float32(np.exp(best)))


def balanced(head: Head, counts: Noised) -> Head:
    """By Bayes's rule, the head for a population in which all classes are equally common."""
    if head.size is None:
        return head.shifted(np.log(class_weights(counts)))
    return head.shifted(-np.asarray(sigmoids_for(counts, head.size).offsets))


def _logits(head: Head, batch: Columns) -> Array:
    return compiled_inputs(head.preprocessing, batch["features"]) @ head.weights.T
