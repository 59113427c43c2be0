"""What the structure, the codes and the tones share: a stage of noised sums, and noised k-means."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Contribute, Grouped, Noised, Query, noised_sums
from vpntk_jax.structure import mixture as mixtures
from vpntk_jax.structure.shares import CLUSTER_ROUNDS, Clustering

BELIEVED = 2  # A noised spread is believed down to this many standard deviations of its noise.


class Stages(NamedTuple):
    account: Account
    name: str | None  # None for an account that has a name of its own.
    purpose: Purpose

    def query(self, share: float, shape: tuple[int, ...], **rest: object) -> Query:
        return Query(purpose=self.purpose, share=share, shape=shape, **rest)  # type: ignore[arg-type]

    def ask(
        self, stage: str, batches: Iterable[Rows], contribute: Contribute, **queries: Query
    ) -> list[Noised]:
        """The answers in the order of `queries`, which are charged as NAME/STAGE/QUERY."""
        share = sum(query.share for query in queries.values())
        part = self.account.part(
            f"{self.name}/{stage}" if self.name else stage, self.purpose, share
        )
        own = {name: dataclasses.replace(q, share=q.share / share) for name, q in queries.items()}
        return list(noised_sums(part, own, batches, contribute).values())


def stddevs_of(sizes: Noised) -> np.ndarray:
    """As of a Gaussian, from absolute values, which bear noise far better than squares do."""
    return np.sqrt(np.pi / 2) * np.maximum(sizes.value, BELIEVED * sizes.noise_stddev)


def noised_clusters(
    stages: Stages,
    share: Clustering,
    held: Sequence[Rows],
    basis: mixtures.Basis,
    mixture: mixtures.Mixture,
    counts: np.ndarray,
) -> mixtures.Mixture:
    """k-means on the column "varied" within each class, then each class's covariance about its
    centres. A row's cluster depends on that row and on noised centres alone."""
    groups, shape = mixture.shares.size, basis.variances.shape
    for number in range(CLUSTER_ROUNDS):
        gaps, sizes = stages.ask(
            f"clusters{number}",
            held,
            RowProgram(_gaps, basis.forward, mixture),
            gaps=stages.query(share.centres, shape, classes=groups),
            sizes=stages.query(share.sizes, (), classes=groups),
        )
        mixture = mixtures.moved(mixture, *gaps, *sizes)
    (moments,) = stages.ask(
        "covariances",
        held,
        RowProgram(_gaps, basis.forward, mixture),
        moments=stages.query(share.covariances, shape * 2, classes=len(counts)),
    )
    return mixtures.with_spreads(mixture, basis, *moments, counts)


def _gaps(forward: Array, mixture: mixtures.Mixture, columns: Columns) -> dict:
    clusters, gaps = mixtures.nearest(forward, mixture, columns["varied"], columns["labels"])
    return {
        "gaps": Grouped(as_factors(gaps), clusters),
        "sizes": Grouped(as_factors(jnp.ones_like(gaps[:, :1])), clusters),
        "moments": Factors(gaps[:, None], gaps[:, None]),
    }
