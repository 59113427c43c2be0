"""Releases each class's tones, in steps that each measure in the units that the last one found.

Every contribution is clipped to a public norm, and all else that it rests on is noised.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from vpntk_jax.boundary.plan import TONES
from vpntk_jax.boundary.stages import BELIEVED, Stages, stddevs_of
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.structure import tones
from vpntk_jax.structure.gamut import reaches_of
from vpntk_jax.structure.mixture import HEADROOM


def measured(pixels: Iterable[Rows]) -> list[Rows]:
    """Each image's tones and, in colour, its reaches: one pass serves the gamut too."""
    return [rows.through(_measured, "pixels") for rows in pixels]


def release_tones(
    account: Account, share: float, held: Sequence[Rows], counts: np.ndarray
) -> tones.Tones:
    """Rows are `measured` and have one class each, and `counts` are noised."""
    stages = Stages(account.part("tones", Purpose.TONES, share), None, Purpose.TONES)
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
        return stages.mean(stage, held, contribute, query, counts)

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
    pixels = np.asarray(columns["pixels"])
    reaches = {"reaches": reaches_of(pixels)} if pixels.shape[-1] > 1 else {}
    return {"tones": tones.tones_of(pixels / 127.5 - 1), **reaches}
