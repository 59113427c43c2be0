"""From sensitive examples to a publishable linear head. All settings follow from noised values."""

import functools

import numpy as np

from vpntk_jax.boundary import noisy_gd, preprocessing
from vpntk_jax.boundary.examples import PrivateData, pixel_batches
from vpntk_jax.classifier import calibration, descent
from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.classifier.head import Features, Head, Preprocessing, Remedies, public_basis
from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.embedding.passes import features_of
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.privacy.sums import Query, noised_sums

_COUNTS_SHARE, _FINDINGS_SHARE, _BUNDLES_SHARE = 0.02, 0.03, 0.005
_MEAN_SHARE, _PCA_SHARE = 0.05, 0.25


def feature_rows(data: PrivateData, extractor: Extractor) -> Rows:
    if isinstance(data.source, FeatureTable) or extractor.identity is None:
        return data.rows(features=data.source.features)
    program = RowProgram(descent.image_features, extractor.backbone)
    size = extractor.identity.input_size
    shape = {"size": size, "channels": 3, "batch_size": batch_size_for(size)}
    read = pixel_batches(data, title="Features", **shape)
    return features_of(program, read, len(data.source.names))


def train_head(
    data: Rows,
    classes: int,
    account: Account,
    remedies: Remedies,
    public_features: Features | None = None,
    *,
    haste: int = 1,
    overwrite: bool = False,
    calibrate: bool = False,
) -> Head:
    """Spends the rest of the accountant's budget. `data` has the column "features".

    Multi-hot labels give one sigmoid a label. `haste` takes that many times fewer and longer steps.
    `overwrite` uses up features that are held as bytes, so it does not go with `calibrate`.
    """
    features, sigmoids = data.columns["features"], None
    if multi_label := data.labels.ndim == 2:
        values, noise = preprocessing.noised_findings(account, _FINDINGS_SHARE, data, classes)
        # Too small a size would make every step too long, so it is floored at its own noise.
        counts, size = Noised(values[:-1], noise), float(max(values[-1], noise, 1))
        sigmoids = descent.sigmoids_for(counts, size)
    else:
        counts = preprocessing.noised_counts(account, _COUNTS_SHARE, data, classes)
        weights = descent.class_weights(counts) if remedies.reweight else np.ones(classes)
        size = max(weights @ counts.value, counts.noise_stddev * np.linalg.norm(weights), 1)
        data = data.scaled(weights[data.labels])

    centre, basis = np.zeros(features.shape[1]), None
    if remedies.centre:
        centre = preprocessing.noised_centre(account, _MEAN_SHARE, data, size)
    if remedies.pca and public_features is not None:
        basis = public_basis(public_features, remedies.pca)
    elif remedies.pca:
        basis = preprocessing.noised_basis(account, _PCA_SHARE, data, centre, remedies.pca)
    prepare = Preprocessing(centre, basis)
    if compact := overwrite and basis is None and features.dtype == np.uint8:
        inputs = noisy_gd.prepared_in_place(prepare, data)
    else:
        inputs = data.with_columns(features=prepare.apply(features))
    if data.unit == "person" and not compact:
        most = preprocessing.noised_bundle_size(account, _BUNDLES_SHARE, data, size)
        inputs = noisy_gd.bundled(inputs, most)

    last_share = calibrate * calibration.share_for(size, account.noise_multiplier(1))
    share = account.share_left - last_share
    steps, optimiser = descent.schedule(size, account.noise_multiplier(share), multi_label, haste)
    shape = (classes, prepare.apply(features[:0]).shape[1])
    query = Query(
        purpose=Purpose.TRAINING, share=share, shape=shape, clip=descent.CLIP, count=steps
    )
    program = functools.partial(RowProgram, descent.gradient_factors, sigmoids)
    found = noisy_gd.descend(optimiser, account, query, noisy_gd.resident_batches(inputs), program)
    head = Head(prepare, np.asarray(found), counts.value, size if multi_label else None)
    head = head.shifted(np.asarray(sigmoids.offsets)) if sigmoids else head
    head = _calibrated(head, data, account, last_share) if last_share else head
    return calibration.balanced(head, counts) if multi_label and remedies.reweight else head


def probabilities_of(head: Head, data: Rows) -> np.ndarray:
    """NaN for a row that adds nothing."""
    program = RowProgram(calibration.probabilities, head)
    found = np.concatenate([program(rows.columns) for rows in noisy_gd.resident_batches(data)])
    return np.where(data.weights[:, None] > 0, found[: len(data)], np.nan)


def _calibrated(head: Head, data: Rows, account: Account, share: float) -> Head:
    shape, clip = calibration.FACTORS.shape, calibration.CLIP
    queries = {
        "calibration": Query(purpose=Purpose.CALIBRATION, share=share, shape=shape, clip=clip)
    }
    program = RowProgram(calibration.overconfidence, head)
    gaps = noised_sums(account, queries, noisy_gd.resident_batches(data), program)
    return calibration.calibrated(head, gaps["calibration"])
