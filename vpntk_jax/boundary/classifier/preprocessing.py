"""What comes before the descent: counts, the centre, a PCA, and the limit of the familiar."""

from collections.abc import Callable

import numpy as np

from vpntk_jax.boundary.classifier.plan import CLASSIFIER
from vpntk_jax.classifier import novelty
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.classifier.preprocessing import (
    Features,
    Preprocessing,
    directions,
    public_basis,
    random_basis,
    top_eigenvectors,
)
from vpntk_jax.classifier.prior import USUAL_DISTANCE, rescaled, without_spreads
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors, ones
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Query, noised_sums

_CHUNK_SIZE = 64
_USUAL_FINDINGS = 4
_LARGEST_BUNDLE = 8
_LOG_REACH = 2.0
_LOG_STDDEV = 0.5  # Of a distance about the expected one, before it is seen.
_FAR = 0.5  # A step of this part of the clip leaves room for a second, with a smaller clip.
_NEAREST = 1e-3
_BLUR_TAKEN = 0.85  # Taking all of it off spreads the log distances past their clip.
_NOISIEST_SCALES = 0.2
_NOISIEST_SPREADS = 0.15  # Past this, they add more noise to the centre than they tell.
_WIDEST_PCA = 1024  # Wider features are summed at random first: a moment's noise grows with them.


def noised_counts(account: Account, data: Rows, classes: int) -> Noised:
    return _counted(account, "counts", data, classes)


def recounted(account: Account, data: Rows, counts: Noised) -> Noised:
    """The first counts and finer ones, each weighted by its precision."""
    more = _counted(account, "recounts", data, len(counts.value))
    part = counts.noise_stddev**2 / (counts.noise_stddev**2 + more.noise_stddev**2)
    return Noised(counts.value + part * (more.value - counts.value), more.noise_stddev * part**0.5)


def _counted(account: Account, name: str, data: Rows, classes: int) -> Noised:
    query = Query(purpose=Purpose.COUNTS, share=CLASSIFIER[name].share, shape=(), classes=classes)
    return _noised(account, name, query, data, lambda chunk: ones(chunk["labels"]))


def noised_findings(account: Account, data: Rows, classes: int) -> tuple[Noised, float]:
    """Each label's count, and the size. An image with many findings counts for less."""
    clip = (1 + min(classes, max(_USUAL_FINDINGS, classes / 3))) ** 0.5
    share = CLASSIFIER["findings"].share
    query = Query(purpose=Purpose.COUNTS, share=share, shape=(classes + 1,), clip=clip)

    def findings(chunk: Columns) -> Factors:
        return as_factors(np.pad(chunk["labels"], [(0, 0), (0, 1)], constant_values=1))

    values, noise = _noised(account, "counts", query, data, findings)
    # Too small a size would make every step too long, so it is floored at its own noise.
    return Noised(values[:-1], noise), float(max(values[-1], noise, 1))


def noised_bundle_size(account: Account, data: Rows, size: float) -> int:
    """About as many images as most persons have. Larger bundles would be mostly padding."""
    share = CLASSIFIER["images"].share
    query = Query(purpose=Purpose.COUNTS, share=share, shape=(), clip=_LARGEST_BUNDLE)
    images = np.bincount(data.units, data.weights > 0)[data.units, None]
    counted = Rows(data.unit, data.units, data.weights, {"labels": data.labels, "images": images})
    total = _noised(account, "images", query, counted, lambda c: as_factors(c["images"])).value
    return int(np.clip(np.rint(total / size + 0.25), 1, _LARGEST_BUNDLE))


def fitted(
    account: Account,
    data: Rows,
    size: float,
    remedies: Remedies,
    prior: Preprocessing | None,
    public: Features | None,
) -> tuple[Preprocessing, float]:
    """The way from features to the head's inputs; and how far from its centre rows lie."""
    prepare = prior or Preprocessing(np.zeros(data.columns["features"].shape[1]))
    distance, used = USUAL_DISTANCE if prior else 1.0, None
    is_noisy = _mean_noise(account, size, prepare.outputs) > _NOISIEST_SPREADS
    if prepare.spreads is not None and is_noisy and not remedies.pca:
        used = ~prepare.spreads
        prepare = without_spreads(prepare)
    prepare = prepare._replace(spreads=None)
    if remedies.pca and public is not None:  # First, since a narrow mean gets little noise.
        prepare = prepare._replace(basis=public_basis(prepare.rows(public), remedies.pca))
    elif remedies.pca and prepare.outputs > max(_WIDEST_PCA, remedies.pca):
        narrow = random_basis(prepare.outputs, max(_WIDEST_PCA, remedies.pca))
        prepare, distance = prepare._replace(basis=narrow), distance / 2
    if remedies.centre:
        prepare, distance = _centred(account, data, size, prepare, distance, used)
    if remedies.centre and prior and not remedies.pca:
        prepare = _rescaled(account, data, size, prepare)
    if remedies.pca and public is None:
        prepare = _with_private_pca(account, data, prepare, remedies.pca)
    return prepare, distance


def _centred(
    account: Account,
    data: Rows,
    size: float,
    prepare: Preprocessing,
    distance: float,
    used: np.ndarray | None,
) -> tuple[Preprocessing, float]:
    """With the noised centre; and how far from it rows are expected to lie.

    `distance` is that for the centre so far. A mean's noise grows with the clip, so a rough one
    lets a second be far finer (CoinPress, arXiv 2006.06618). Only coordinates that are `used`
    move, or the others would bring their noise.
    """
    used = np.ones(prepare.outputs, bool) if used is None else used
    share = CLASSIFIER["mean"].share_for(_mean_noise(account, size, used.sum()))
    for name in ("mean", "mean/again"):
        if name != "mean" or prepare.scale is not None or prepare.basis is not None:
            distance = _noised_distance(account, f"{name}/distance", data, size, prepare, distance)
        query = Query(purpose=Purpose.MEAN, share=share, shape=(prepare.outputs,), clip=distance)
        total, noise = _of_rows(account, name, query, data, prepare, as_factors)
        total = total * used
        step = total * max(0, 1 - noise**2 / max(np.mean(total[used] ** 2), 1e-30)) / size
        moved = float(np.linalg.norm(step)) / distance
        prepare = prepare.moved(step := step / max(moved, 1))
        distance *= max(1 - moved**2, 0.05) ** 0.5
        if moved < _FAR:
            break
    blur = _BLUR_TAKEN * used.sum() * (noise / size) ** 2
    return prepare._replace(remainder=total / size - step, blur=float(blur)), distance


def _rescaled(account: Account, data: Rows, size: float, prepare: Preprocessing) -> Preprocessing:
    """The data's own scales, on top of the prior's, unless noise would take more than they give."""
    line, noise = CLASSIFIER["scales"], _mean_noise(account, size, prepare.outputs)
    if line.noise_after(noise) > _NOISIEST_SCALES:
        return prepare
    prepare = prepare._replace(remainder=None, blur=None)  # Where scales pay, these are small.
    return rescaled(prepare, noised_sizes(account, data, prepare, line.share_for(noise)).value)


def noised_sizes(account: Account, data: Rows, prepare: Preprocessing, share: float) -> Noised:
    """Each coordinate's, summed over the rows' directions."""

    def sizes(rows: np.ndarray) -> Factors:
        return as_factors(np.abs(directions(rows)))

    query = Query(purpose=Purpose.SCALES, share=share, shape=(prepare.outputs,))
    return _of_rows(account, "scales", query, data, prepare, sizes)


def _mean_noise(account: Account, size: float, width: int) -> float:
    """The length of a mean's noise over its clip, if it took the whole budget."""
    return account.noise_multiplier(1) * width**0.5 / size


def _with_private_pca(
    account: Account, data: Rows, prepare: Preprocessing, components: int
) -> Preprocessing:
    """The top eigenvectors of the noised sum of x xᵀ over unit-norm rows."""

    def outer(rows: np.ndarray) -> Factors:
        unit = directions(rows)[:, None]
        return Factors(unit, unit)

    share = CLASSIFIER["second_moment"].share
    query = Query(purpose=Purpose.PCA, share=share, shape=(prepare.outputs,) * 2)
    moment = _of_rows(account, "second_moment", query, data, prepare, outer).value
    basis = top_eigenvectors(moment + moment.T, components)
    basis = basis if prepare.basis is None else prepare.basis @ basis
    return prepare._replace(basis=basis, remainder=None, blur=None)


def with_limit(
    account: Account, data: Rows, size: float, prepare: Preprocessing, distance: float
) -> Preprocessing:
    """With the distance past which an example counts as unlike the training data."""
    usual = _noised_distance(account, "novelty/distance", data, size, prepare, distance)
    share = CLASSIFIER["novelty"].share_for(account.noise_multiplier(1) * novelty.CLIP / size)
    query = Query(purpose=Purpose.NOVELTY, share=share, shape=(2,), clip=novelty.CLIP)

    def moments(rows: np.ndarray) -> Factors:
        return as_factors(novelty.moments(np.log(prepare.distances(rows) / usual)))

    sums = _of_rows(account, "novelty", query, data, prepare, moments)
    return prepare._replace(limit=novelty.limit_from(usual, sums, size))


def _noised_distance(
    account: Account, name: str, data: Rows, size: float, prepare: Preprocessing, expected: float
) -> float:
    """The rows' geometric mean length, drawn towards `expected` as far as it is noise."""
    share = CLASSIFIER["distance"].share_for(account.noise_multiplier(1) * _LOG_REACH / size)
    purpose = Purpose.MEAN if name.startswith("mean") else Purpose.NOVELTY
    query = Query(purpose=purpose, share=share, shape=(), clip=_LOG_REACH)

    def logs(rows: np.ndarray) -> Factors:
        return as_factors(np.log(prepare.distances(rows) / expected)[:, None])

    total, noise = _of_rows(account, name, query, data, prepare, logs)
    log = total / size / (1 + (noise / size / _LOG_STDDEV) ** 2)
    return max(expected * float(np.exp(np.clip(log, -_LOG_REACH, _LOG_REACH))), _NEAREST)


def _of_rows(
    account: Account,
    name: str,
    query: Query,
    data: Rows,
    prepare: Preprocessing,
    contribution: Callable[[np.ndarray], Factors],
) -> Noised:
    return _noised(account, name, query, data, lambda c: contribution(prepare.rows(c["features"])))


def _noised(
    account: Account,
    name: str,
    query: Query,
    data: Rows,
    contribution: Callable[[Columns], Factors],
) -> Noised:
    batches = data.batches(_CHUNK_SIZE)
    return noised_sums(account, {name: query}, batches, lambda c: {name: contribution(c)})[name]
