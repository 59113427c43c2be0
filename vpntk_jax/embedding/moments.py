"""Each image's moments in each view, and how their noised sums move the public prior."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from vpntk_jax.embedding.statistics import Statistics, statistics_of
from vpntk_jax.embedding.views import Views
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised

# Clips, in units of the prior's own spread. They leave room for data unlike the prior.
CLIPS = {"means": 2.0, "squares": 5.0}
# The query of how far moments overshoot those clips, in logarithms, and its clip.
OVERSHOOT, OVERSHOOT_CLIP = "overshoot", 8.0
_SMALLEST_VARIANCE = 0.02  # Of the prior's.
_LEAST_EIGENVALUE = 0.05  # Of their mean: whitening stops there, however little noise there is.


def contributions(
    prior: Mapping[str, Statistics], views: Views, *, whitened: tuple[str, ...] = ()
) -> dict[str, Factors]:
    rows, overshoots = {}, []
    for view in sorted(prior):
        tokens = prior[view].standardise(views[view])
        if view in whitened:  # About the image's own mean, so that no centre is needed yet.
            gaps = tokens - tokens.mean(axis=1, keepdims=True)
            rows[f"covariances/{view}"] = (gaps.mT @ gaps).reshape(len(gaps), -1)
        rows[f"means/{view}"] = tokens.mean(axis=1)
        rows[f"squares/{view}"] = (tokens**2).mean(axis=1) * tokens.shape[-1] ** 0.5
        for moment, clip in CLIPS.items():
            norms = jnp.linalg.norm(rows[f"{moment}/{view}"], axis=1)
            overshoots.append(jnp.log(jnp.maximum(norms / clip, 1)))
    rows[OVERSHOOT] = jnp.stack(overshoots, axis=1)
    return {name: as_factors(part) for name, part in rows.items()}


def moved_statistics(
    prior: Mapping[str, Statistics], moments: Mapping[str, Noised], noised_size: float
) -> dict[str, Statistics]:
    """Post-processing: what the noised moments say, as far as they stand above their noise."""
    result, size = {}, max(noised_size, 1)
    gains = dict(zip(sorted(prior), _lost_to_clips(moments[OVERSHOOT], size), strict=True))
    for view, statistics in prior.items():
        centre, scale = np.asarray(statistics.centre), np.asarray(statistics.scale)
        # In units of the prior's spread, a coordinate has mean 0 and a mean square near 1.
        root = len(centre) ** 0.5
        means, squares = (
            Noised(*(part * gain * root / size for part in moments[f"{moment}/{view}"]))
            for moment, gain in zip(CLIPS, gains[view], strict=True)
        )
        mean = _shrunk(means, 0.0)
        level = 1 + (squares.value.mean() - 1) / (1 + (2 * squares.noise_stddev / root) ** 2)
        level = float(np.clip(level, _SMALLEST_VARIANCE, CLIPS["squares"] * gains[view][1]))
        # The floor is relative, since the difference of two noised values can be anything.
        variance = np.maximum(_shrunk(squares, level) - mean**2, level / 10)
        result[view] = statistics_of(
            view, centre + mean * scale / root, variance * scale**2 / root**2
        )
        if (covariance := moments.get(f"covariances/{view}")) is not None:
            whitening = _whitening(covariance, scale / np.asarray(result[view].scale))
            result[view] = result[view]._replace(whitening=jnp.asarray(whitening, jnp.float32))
    return result


def _whitening(covariance: Noised, gains: np.ndarray) -> np.ndarray:
    """Evens out all directions that stand above the noise. In a stain, hues vary a tenth as much as
    brightness does, and tell the classes apart. `gains` are the new units over the prior's."""
    moment = covariance.value.reshape(len(gains), -1)
    values, vectors = np.linalg.eigh((moment + moment.T) / 2)
    edge = covariance.noise_stddev * (2 * len(gains)) ** 0.5  # The noise's largest eigenvalue.
    sure, trace = np.where(values > edge, values, 0), max(values.sum(), edge)
    rest = max(trace - sure.sum(), 0) / max(np.sum(sure == 0), 1)
    values = np.where(sure > 0, sure, min(rest, edge))
    factors = (values + max(edge, _LEAST_EIGENVALUE * trace / len(gains))) ** -0.5
    # Standardised tokens have a mean square norm of 1, and must keep it.
    before = np.sum(values * (gains**2 @ vectors**2)) + 1e-30
    factors *= np.sqrt(before / (np.sum(values * factors**2) + 1e-30))
    return (vectors * factors) @ vectors.T / gains[:, None]


def _lost_to_clips(overshoot: Noised, size: float) -> Float[np.ndarray, "view moment"]:
    """The factor by which its clip shortened each moment of a typical image, where that is sure.

    Faces overshoot in the deep views. Left uncorrected, those come out several times too large,
    and their kernels so narrow that they give the fit little but noise.
    """
    sure = (overshoot.value - 3 * overshoot.noise_stddev) / size
    return np.exp(sure.clip(0, OVERSHOOT_CLIP)).reshape(-1, len(CLIPS))


def _shrunk(noised: Noised, towards: float) -> np.ndarray:
    """The James–Stein estimate, made cautious by two standard errors of the noise's energy."""
    offsets = noised.value - towards
    noise = noised.noise_stddev**2 * (1 + 2 * (2 / len(offsets)) ** 0.5)
    return towards + offsets * max(0.0, 1 - noise / np.mean(offsets**2))
