"""A small release of each view's moments, which moves its public prior."""

from collections.abc import Iterable, Mapping

from vpntk_jax.embedding import moments
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.privacy.sums import Query, noised_sums

_OVERSHOOT_PART = 0.1
_COVARIANCES_PART = 0.6  # The others pay for it in proportion.


def noised_statistics(
    account: Account,
    share: float,
    views: Iterable[Rows],
    prior: Mapping[str, Statistics],
    size: float,
    whitened: tuple[str, ...] = (),
) -> dict[str, Statistics]:
    """`size` must be noised. The views that are to be `whitened` get a covariance too."""
    rest = share * (1 - _COVARIANCES_PART * bool(whitened))
    count = len(moments.CLIPS) * len(prior)
    each = (1 - _OVERSHOOT_PART) / count
    terms = {moments.OVERSHOOT: (_OVERSHOOT_PART, (count,), moments.OVERSHOOT_CLIP)} | {
        f"{moment}/{view}": (each, statistics.centre.shape, clip)
        for view, statistics in prior.items()
        for moment, clip in moments.CLIPS.items()
    }
    queries = {
        name: Query(purpose=Purpose.SCALES, share=rest * part, shape=shape, clip=clip)
        for name, (part, shape, clip) in terms.items()
    }
    for view in whitened:
        queries[f"covariances/{view}"] = Query(
            purpose=Purpose.SCALES,
            share=(share - rest) / len(whitened),
            shape=(len(prior[view].centre) ** 2,),
            fill=True,
        )
    program = RowProgram(moments.contributions, prior, whitened=whitened)
    answers = noised_sums(account, queries, views, program)
    return moments.moved_statistics(prior, answers, size)
