"""Releases each class's tones, in steps that each measure in the units that the last one found.

Every contribution is clipped to a public norm, and all else that it rests on is noised.
"""

from collections.abc import Callable, Iterable

import numpy as np

from vpntk_jax.boundary.plan import TONES
from vpntk_jax.boundary.stages import BELIEVED, Stages, stddevs_of
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.structure import tones
from vpntk_jax.structure.mixture import HEADROOM


def release_tones(
    account: Account, share: float, pixels: Iterable[Rows], counts: np.ndarray
) -> tones.Tones:
    """Each row has one class, and `counts` are noised."""
    stages = Stages(account.part("tones", Purpose.TONES, share), None, Purpose.TONES)
    held = [rows.through(_measured, "pixels") for rows in pixels]
    counts = np.maximum(counts, stages.account.noise_multiplier(TONES["means"].share))
    values = held[0].columns["tones"].shape[1]
    length = HEADROOM * values**0.5
    # What is known so far: a class's tones are its mean, plus its root times standard ones.
    means, roots = np.zeros((len(counts), values)), np.tile(np.eye(values), (len(counts), 1, 1))

    def mean(stage: str, of: Callable, clip: float, by_class: bool, square: bool = False) -> Noised:
        inverses = np.linalg.inv(roots)

        def contribute(columns: Columns) -> dict[str, Factors]:
            own = columns["labels"]
            rows = of(np.einsum("bij,bj->bi", inverses[own], columns["tones"] - means[own]))
            return {"sums": Factors(rows[:, None], rows[:, None]) if square else as_factors(rows)}

        shape, classes = (values,) * (1 + square), len(counts) if by_class else None
        query = stages.query(TONES[stage].share, shape, clip=clip, classes=classes)
        (sums,) = stages.ask(stage, held, contribute, sums=query)
        sizes = counts.reshape(-1, *[1] * len(shape)) if by_class else counts.sum()
        return Noised(sums.value / sizes, sums.noise_stddev / sizes)

    def spreads(stage: str, clip: float, by_class: bool) -> np.ndarray:
        return stddevs_of(mean(stage, np.abs, clip, by_class))[..., None, :]

    means += mean("centre", np.positive, tones.CLIP, by_class=False).value
    roots *= spreads("scale", tones.CLIP / 2, by_class=False)
    means += (roots @ mean("rough", np.positive, length, by_class=True).value[..., None])[..., 0]
    roots *= spreads("scales", length / HEADROOM, by_class=True)
    shared = mean("correlations", np.positive, length**2, by_class=False, square=True)
    roots @= tones.power(shared.value, 0.5, BELIEVED * shared.noise_stddev)
    steps, errors = mean("means", np.positive, length, by_class=True)
    means += (roots @ steps[..., None])[..., 0]
    moments, noises = mean("covariances", np.positive, length**2, by_class=True, square=True)
    return tones.gaussians(means, np.ravel(errors), roots, moments, np.ravel(noises))


def _measured(columns: Columns) -> Columns:
    return {"tones": tones.tones_of(np.asarray(columns["pixels"], np.float64) / 127.5 - 1)}
