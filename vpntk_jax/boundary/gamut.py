"""Releases the gamut, from each class's mean reach and the spread about those means.

Every contribution is clipped to a public norm, and all else that it rests on is noised.
"""

from collections.abc import Callable, Sequence

import numpy as np

from vpntk_jax.boundary.plan import GAMUT
from vpntk_jax.boundary.stages import Stages, stddevs_of
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.structure import gamut


def release_gamut(
    account: Account, share: float, held: Sequence[Rows], counts: np.ndarray
) -> gamut.Gamut | None:
    """Rows are `tones.measured`, in colour, with one class each, and `counts` are noised."""
    stages = Stages(account.part("gamut", Purpose.TONES, share), None, Purpose.TONES)
    counts, means = counts.clip(min=1), np.zeros((len(counts), len(gamut.DIRECTIONS)))

    def mean(stage: str, of: Callable, clip: float, by_class: bool) -> Noised:
        def contribute(columns: Columns) -> dict[str, Factors]:
            return {"sums": as_factors(of(columns["reaches"] - means[columns["labels"]]))}

        classes = len(counts) if by_class else None
        query = stages.query(GAMUT[stage].share, means.shape[1:], clip=clip, classes=classes)
        return stages.mean(stage, held, contribute, query, counts)

    centre, shared_error = mean("centre", np.positive, gamut.CLIP, by_class=False)
    means += centre
    steps, errors = mean("means", np.positive, gamut.GAP_CLIP, by_class=True)
    means += steps
    spreads = stddevs_of(mean("spreads", np.abs, gamut.GAP_CLIP, by_class=False))
    return gamut.gamut_of(means, np.hypot(errors, shared_error), spreads)
