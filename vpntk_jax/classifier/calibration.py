"""Makes a head's probabilities mean what they say. All but one noised sum is post-processing.

Clipping caps the cost of a confident mistake, so where classes overlap the head grows too sure.
Few steps leave it too unsure. One factor on all logits repairs both, and changes no decision.
"""

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.classifier.head import Head
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised
from vpntk_jax.privacy.rows import Columns

FACTORS = 2.0 ** np.arange(-2, 3)  # On the logits.
CLIP = len(FACTORS) ** 0.5

_LOG_FACTOR_STDDEV = 0.25  # What is expected before the sum is seen, on the cautious side.


def overconfidence(head: Head, batch: Columns) -> dict[str, Factors]:
    """For each factor, the confidence in a row's decisions less the share of them that is right."""
    logits, labels = head.compiled_logits(batch["features"]), batch["labels"]
    factors = jnp.asarray(FACTORS, logits.dtype)[:, None]
    if head.multi_label:
        right = ((logits > 0) == (labels > 0)).mean(axis=1)
        sure = jax.nn.sigmoid(jnp.abs(logits)[:, None] * factors).mean(axis=2)
    else:
        right = logits.argmax(axis=1) == labels
        sure = jax.nn.softmax(logits[:, None] * factors).max(axis=2)
    return {"calibration": as_factors(sure - right[:, None])}


def calibrated(head: Head, gaps: Noised, scheduled: bool = True) -> Head:
    """With the factor that closes the gap, drawn towards 1 as far as the gap may be noise.

    Only a head that was trained on our schedule is expected to be about right.
    """
    known = np.log(FACTORS)
    tried = np.linspace(known[0], known[-1], 201)
    misfit = np.interp(tried, known, gaps.value) / gaps.noise_stddev
    best = tried[np.argmin(misfit**2 + (tried / (_LOG_FACTOR_STDDEV if scheduled else 1)) ** 2)]
    return head._replace(weights=head.weights * np.float32(np.exp(best)))
