"""The paper's remedies: mean subtraction, PCA and class weights, from noised or public values."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from vpntk_jax.classifier.head import top_eigenvectors, unit_rows
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors, ones
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Noised, Query, noised_sums

_CHUNK_SIZE = 512
_USUAL_FINDINGS = 4
_LARGEST_BUNDLE = 8


def noised_counts(account: Account, share: float, data: Rows, classes: int) -> Noised:
    query = Query(purpose=Purpose.COUNTS, share=share, shape=(), classes=classes)
    return _noised(account, "counts", query, data, lambda chunk: ones(chunk["labels"]))


def noised_findings(account: Account, share: float, data: Rows, classes: int) -> Noised:
    """Each label's count, and last the size. An image with many findings counts for less."""
    clip = (1 + min(classes, max(_USUAL_FINDINGS, classes / 3))) ** 0.5
    query = Query(purpose=Purpose.COUNTS, share=share, shape=(classes + 1,), clip=clip)

    def findings(chunk: Columns) -> Factors:
        return as_factors(np.pad(chunk["labels"], [(0, 0), (0, 1)], constant_values=1))

    return _noised(account, "counts", query, data, findings)


def noised_bundle_size(account: Account, share: float, data: Rows, size: float) -> int:
    """About as many images as most persons have. Larger bundles would be mostly padding."""
    query = Query(purpose=Purpose.COUNTS, share=share, shape=(), clip=_LARGEST_BUNDLE)
    images = np.bincount(data.units, data.weights > 0)[data.units, None]
    counted = Rows(data.unit, data.units, data.weights, {"labels": data.labels, "images": images})
    total = _noised(account, "images", query, counted, lambda c: as_factors(c["images"])).value
    return int(np.clip(np.rint(total / size + 0.25), 1, _LARGEST_BUNDLE))


def noised_centre(
    account: Account, share: float, data: Rows, weighted_size: float
) -> Float[np.ndarray, "feature"]:
    """The weighted mean of the unit-norm features, shrunk as far as it is noise."""
    query = Query(purpose=Purpose.MEAN, share=share, shape=data.columns["features"].shape[1:])

    def unit(chunk: Columns) -> Factors:
        return as_factors(unit_rows(chunk["features"]))

    total, noise_stddev = _noised(account, "mean", query, data, unit)
    mean = total * max(0, 1 - noise_stddev**2 / np.mean(total**2)) / weighted_size
    return mean / max(1, np.linalg.norm(mean))


def noised_basis(
    account: Account,
    share: float,
    data: Rows,
    centre: np.ndarray,
    components: int,
) -> Float[np.ndarray, "feature component"]:
    """Private PCA: the top eigenvectors of the noised sum of x xᵀ over unit-norm rows."""

    def outer(chunk: Columns) -> Factors:
        rows = unit_rows(unit_rows(chunk["features"]) - centre)[:, None]
        return Factors(rows, rows)

    query = Query(purpose=Purpose.PCA, share=share, shape=(len(centre),) * 2)
    moment = _noised(account, "second_moment", query, data, outer).value
    return top_eigenvectors(moment + moment.T, components)


def _noised(
    account: Account,
    name: str,
    query: Query,
    data: Rows,
    contribution: Callable[[Columns], Factors],
) -> Noised:
    batches = data.batches(_CHUNK_SIZE)
    return noised_sums(account, {name: query}, batches, lambda c: {name: contribution(c)})[name]
