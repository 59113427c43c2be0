"""Spends a budget on a classifier."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.commands.inputs import holdout_reading
from vpntk_jax.core.classifier import ClassifierConfig, Training, refuse_nested_paths
from vpntk_jax.core.dataset import Data, Reading, open_dataset
from vpntk_jax.core.payment import Payment
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.files.classifier import Classifier, encode_classifier
from vpntk_jax.privacy.budget import DEFAULT_DELTA
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.reports import cautions
from vpntk_jax.reports.classifier import write_classifier_report
from vpntk_jax.runtime import devices

_log = logging.getLogger(__name__)


def train(
    data: Data,
    *,
    out: PathLike,
    epsilon: float | None = None,
    rho: float | None = None,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    quality: str | None = None,
    sensitivity: float | None = None,
    positive: str | None = None,
    backbone: str | None = None,
    input_size: int | None = None,
    weights: PathLike | None = None,
    centre: bool = True,
    pca: int | None = None,
    public_data: Data | None = None,
    reweight: bool | None = None,
    neighbours: str = "add_remove",
    person_column: str | None = None,
    person_pattern: str | None = None,
    ledger: PathLike | None = None,
    holdout: Data | None = None,
    holdout_labels: PathLike | None = None,
    groups: Sequence[str] | None = None,
    title: str | None = None,
    purpose: str | None = None,
    operator: str | None = None,
    recipient: str | None = None,
    note: str | None = None,
    dossier: Dossier | PathLike | None = None,
    **reading: Unpack[Reading],
) -> pathlib.Path:
    """Spends a budget on a classifier, writes it and privacy.json to `out`, and returns its path.

    The guarantee is for one image, or one person, given the list of classes. If `out` holds
    a classifier with the same settings, that one is kept and nothing is spent.

    Args:
      data: images as for `release`; or an .npz with `features` and `labels`, or that pair of
        arrays. Each row of features must come from one example and public models alone.
      out: a folder, all of which may be published.
      epsilon: the privacy budget. Give this or `rho`.
      rho: the budget in zCDP.
      delta: the chance that the guarantee fails; keep it below one over the data's size.
      classes: the public list of classes, which is published as you type it.
      quality: "fast", the default, or "best", which takes about three times as long.
      sensitivity: set the threshold so that this share of `positive` is found, such as 0.95.
      positive: that class; by default, of two classes the one that is not called normal.
      backbone: in place of the quality's: a built-in name, a hub name or a folder. With your own
        features, their backbone, so that the classifier can take images.
      input_size: the backbone's input in pixels.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      centre: subtract the noised mean.
      pca: keep this many components, fitted on `public_data` or else with noise.
      public_data: public images or features for the PCA, which then defaults to 64 components.
      reweight: weight classes equally; by default, where their noised counts differ much.
      neighbours: "add_remove" or "replace_one".
      person_column: protects whole persons, named by this column, TFDS feature or .npz array.
      person_pattern: the same, named by the first group of this regular expression in file names.
      ledger: a ledger's file, which is charged, and refuses what it cannot afford.
      holdout: sensitive examples, read as `data` is, on which the classifier is scored. Its
        accuracy, confusion matrix and AUC are noised, and take 5 to 25 % of the budget.
      holdout_labels: their label table.
      groups: the values of the holdout's `group_column` to score apart. They are published.
      title, purpose, operator, recipient, note: for the dossier, which publishes them.
      dossier: the same, as a `Dossier` or a TOML file.
      **reading: how to read `data`; see docs/data.md. `multi_label` gives one sigmoid a label.
    """
    config = ClassifierConfig(
        quality=quality,
        input_size=input_size,
        centre=centre,
        pca=pca,
        reweight=reweight,
        sensitivity=sensitivity,
        positive=positive,
    )
    held_reading = holdout_reading(reading, holdout, holdout_labels)
    if reading.pop("group_column", groups) and holdout is None:
        raise InputError("subgroups are scored on a --holdout, which is missing")
    persons: Any = {"person_column": person_column, "person_pattern": person_pattern}
    about = dossier_from(
        dossier, title=title, purpose=purpose, operator=operator, recipient=recipient, note=note
    )
    payment = Payment(
        data, ledger, epsilon=epsilon, rho=rho, delta=delta, neighbours=neighbours, dossier=about
    )
    runs.claim_run(out, data, reading.get("labels"), holdout, holdout_labels)
    dataset = open_dataset(data, classes=classes, **persons, **reading)
    held = None
    if holdout is not None:
        held = open_dataset(holdout, held_out_from=dataset, **persons, **held_reading)
    if public_data is not None:
        for sensitive in (data, holdout):
            refuse_nested_paths(sensitive, public_data)
    training = Training(dataset, config, backbone, weights, public_data)
    if held is not None:
        training.admit(held)

    path = pathlib.Path(out, runs.CLASSIFIER_FILE)
    with payment.into(path, dataset, held, groups=groups or ()):
        if payment.earlier is None:
            model = training.run(payment)
            payment.deliver(encode_classifier(model))
        else:
            model = Classifier.load(payment.earlier)
            payment.reuse(model.privacy, *training.settings(model))
            model = dataclasses.replace(model, privacy=payment.restated(model.privacy))
        if devices.is_leader():
            runs.write_privacy(path.parent, model.privacy)
            if held is not None:
                how: Any = {"thresholds": model.head.thresholds, "positive": training.positive}
                payment.score_holdout(
                    model.privacy, "the classifier", training.scorer(model), **how
                )
            write_classifier_report(path.parent, model)
            _tell(model)
    return path


def _tell(model: Classifier) -> None:
    for caution in cautions.about_spend(model.privacy, model.classes, model.head.counts):
        _log.warning("%s", caution)
    if model.head.balanced and model.remedies.reweight is None:
        _log.info("The classes differ much in size, so each got the same weight")
    if point := model.operating_point:
        _log.info(
            "For %s: sensitivity %.3f (%.3f to %.3f), specificity %.3f (%.3f to %.3f)",
            *(point.positive, *point.sensitivity, *point.specificity),
        )
    _log.info("Classifier: %s", str(model.privacy))
