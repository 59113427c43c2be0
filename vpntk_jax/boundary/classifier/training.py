"""From sensitive features to a publishable linear head. All settings follow from noised values."""

import dataclasses
from typing import NamedTuple

import numpy as np
import optax

from vpntk_jax.boundary.classifier import noisy_gd, preprocessing
from vpntk_jax.boundary.classifier.plan import CLASSIFIER
from vpntk_jax.classifier import calibration, descent, imbalance, operating_point
from vpntk_jax.classifier.head import Head, Remedies
from vpntk_jax.classifier.operating_point import OperatingPoint, Target
from vpntk_jax.classifier.preprocessing import Features, Preprocessing
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.privacy.sums import Query, noised_sums


class Method(NamedTuple):
    """All of it is public."""

    remedies: Remedies = Remedies()
    prior: Preprocessing | None = None  # Of descriptors.
    public_features: Features | None = None  # For the PCA.
    optimiser: optax.GradientTransformation | None = None
    steps: int | None = None


class _Start(NamedTuple):
    """What the looks before the descent have found."""

    rows: Rows  # With their classes' weights.
    size: float  # Their noised sum.
    counts: Noised
    loss: descent.Loss
    balanced: bool
    prepare: Preprocessing
    distance: float  # How far from the centre rows lie.


def train_head(data: Rows, classes: int, account: Account, method: Method) -> Head:
    """Spends the rest of the account on the column "features". Multi-hot labels give one sigmoid
    for each. This is all that a release's labeller needs."""
    start = _start(data, classes, account, method)
    return _evened(_descended(start, account, method), start, method.remedies)


def train_for_use(
    data: Rows, classes: int, account: Account, method: Method, target: Target | None = None
) -> tuple[Head, OperatingPoint | None]:
    """The same head, with a limit of the familiar, calibrated, and set to a sensitivity."""
    start = _start(data, classes, account, method)
    noise = account.noise_multiplier(1)
    if method.remedies.centre:
        size = max(start.counts.value.sum(), start.size) if data.labels.ndim == 1 else start.size
        limited = preprocessing.with_limit(account, data, size, start.prepare, start.distance)
        start = start._replace(prepare=limited)
    calibrating = CLASSIFIER["calibration"].share_for(noise * calibration.CLIP / start.size)
    choosing = 0.0
    if target is not None:
        positives = imbalance.class_sizes(start.counts)[target.positive]
        choosing = CLASSIFIER["threshold"].share_for(noise * operating_point.NOISE_GAIN / positives)

    head = _descended(start, account, method, kept=calibrating + choosing)
    shape, clip = calibration.FACTORS.shape, calibration.CLIP
    query = Query(purpose=Purpose.CALIBRATION, share=calibrating, shape=shape, clip=clip)
    program = RowProgram(calibration.overconfidence, head)
    gaps = _noised(account, "calibration", query, start.rows, program)
    head = calibration.calibrated(head, gaps, method.optimiser is None and method.steps is None)
    head = _evened(head, start, method.remedies)
    if target is None:
        return head, None
    point = operating_point.chosen(
        noised_histogram(account, data, head, target.positive, choosing), target
    )
    return operating_point.with_threshold(head, target.positive, point.threshold), point


def noised_histogram(
    account: Account, data: Rows, head: Head, positive: int, share: float
) -> Noised:
    shape, clip = (2 * operating_point.BINS,), operating_point.CLIP
    query = Query(purpose=Purpose.THRESHOLD, share=share, shape=shape, clip=clip)
    program = RowProgram(operating_point.histogram, head, positive=positive)
    return _noised(account, "threshold", query, data, program)


def _start(data: Rows, classes: int, account: Account, method: Method) -> _Start:
    remedies = method.remedies
    data = dataclasses.replace(data, columns={n: data.columns[n] for n in ("labels", "features")})
    if data.labels.ndim == 2:
        counts, size = preprocessing.noised_findings(account, data, classes)
        loss, balanced = descent.sigmoid_loss(counts, size), bool(remedies.reweight)
    else:
        counts = preprocessing.noised_counts(account, data, classes)
        balanced = imbalance.is_uneven(counts) if remedies.reweight is None else remedies.reweight
        # With a PCA, a holdout and a threshold too, nothing would be left for the descent.
        if balanced and not remedies.pca and imbalance.are_too_rough(counts):
            counts = preprocessing.recounted(account, data, counts)
        weights = imbalance.class_weights(counts) if balanced else np.ones(classes)
        # Too small a size would make every step too long, so it is floored at its own noise.
        size = float(max(weights @ counts.value, counts.noise_stddev * np.linalg.norm(weights), 1))
        logs = np.log(weights * imbalance.class_sizes(counts))
        data, loss = (
            data.scaled(weights[data.labels]),
            descent.Loss(balanced * (logs - logs.mean())),
        )
    prepare, distance = preprocessing.fitted(
        account, data, size, remedies, method.prior, method.public_features
    )
    return _Start(data, size, counts, loss, balanced, prepare, distance)


def _descended(start: _Start, account: Account, method: Method, kept: float = 0.0) -> Head:
    """Takes all but `kept` of the budget. The head is for classes as common as `start` has them."""
    rows, prepare = start.rows, start.prepare
    classes, multi_label = len(start.counts.value), rows.labels.ndim == 2
    if projected := prepare.basis is not None:  # Too dear to repeat at each step.
        rows = noisy_gd.prepared(prepare, rows)
    if rows.unit == "person":
        rows = noisy_gd.bundled(rows, preprocessing.noised_bundle_size(account, rows, start.size))
    share = account.share_left - kept
    noise = account.noise_multiplier(share)
    steps, optimiser = descent.schedule(start.size, noise, multi_label, method.steps)
    shape = (classes, prepare.outputs + 1)
    query = Query(
        purpose=Purpose.TRAINING, share=share, shape=shape, clip=descent.CLIP, count=steps
    )
    weights = noisy_gd.descend(
        method.optimiser or optimiser,
        account,
        query,
        rows,
        start.size,
        start.loss,
        None if projected else prepare,
    )
    if not np.isfinite(weights).all():
        raise InputError("the optimiser diverged; give it a lower learning rate")
    head = Head(prepare, weights, start.counts.value, start.size if multi_label else None)
    return head.shifted(np.asarray(start.loss.offsets))


def _evened(head: Head, start: _Start, remedies: Remedies) -> Head:
    if start.balanced:
        return head.shifted(-np.asarray(start.loss.offsets))._replace(balanced=True)
    if head.multi_label and remedies.reweight is None:
        return imbalance.with_even_thresholds(head, start.counts)
    return head


def _noised(account: Account, name: str, query: Query, data: Rows, program: RowProgram) -> Noised:
    batches = data.batches(noisy_gd.batch_size(data.columns["features"]))
    return noised_sums(account, {name: query}, batches, program)[name]
