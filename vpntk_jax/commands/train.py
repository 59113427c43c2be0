"""Spends a budget on a classifier."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.boundary import overlap
from vpntk_jax.boundary.classifier import feature_rows, probabilities_of, train_head
from vpntk_jax.classifier.extractor import extractor_for
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.commands import inputs
from vpntk_jax.core.dataset import open_dataset
from vpntk_jax.core.payment import Payment
from vpntk_jax.data.base import Reading
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data, for_any_source
from vpntk_jax.diagnosis.advice import about_imbalance
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.files.classifier import Classifier, encode_classifier, load_classifier
from vpntk_jax.privacy.budget import DEFAULT_DELTA
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.reports import cautions
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import write_report
from vpntk_jax.runtime import devices

_DEFAULT_COMPONENTS = 64

_log = logging.getLogger(__name__)


def train(
    data: Data,
    *,
    out: PathLike,
    epsilon: float | None = None,
    rho: float | None = None,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    backbone: str | None = None,
    input_size: int | None = None,
    weights: PathLike | None = None,
    centre: bool = True,
    pca: int | None = None,
    public_data: Data | None = None,
    reweight: bool = False,
    neighbours: str = "add_remove",
    person_column: str | None = None,
    person_pattern: str | None = None,
    ledger: PathLike | None = None,
    holdout: Data | None = None,
    holdout_labels: PathLike | None = None,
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
      classes: the public list of classes. Without it, the data's labels are published un-noised.
      backbone: "dinov2_small" (the default), "vit_b16", "resnet18", "resnet50", a hub name or a
        folder. With your own features, their backbone, so that the classifier can take images.
      input_size: the backbone's input in pixels, by default 224.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      centre: subtract the noised mean.
      pca: keep this many components, fitted on `public_data` or else with noise.
      public_data: public images or features for the PCA, which then defaults to 64 components.
      reweight: weight classes equally, by their noised counts.
      neighbours: "add_remove" or "replace_one".
      person_column: protects whole persons, named by this column, TFDS feature or .npz array.
      person_pattern: the same, named by the first group of this regular expression in file names.
      ledger: a ledger's file, which is charged, and refuses what it cannot afford.
      holdout: sensitive examples, read as `data` is, on which the classifier is scored. Its
        accuracy, confusion matrix and AUC are noised, and take 5 % of the budget.
      holdout_labels: their label table.
      title, purpose, operator, recipient, note: for the dossier, which publishes them.
      dossier: the same, as a `Dossier` or a TOML file.
      **reading: how to read `data`; see docs/data.md. `multi_label` gives one sigmoid a label.
    """
    held_reading = inputs.holdout_reading(reading, holdout, holdout_labels)
    persons: Any = {"person_column": person_column, "person_pattern": person_pattern}
    about = dossier_from(
        dossier, title=title, purpose=purpose, operator=operator, recipient=recipient, note=note
    )
    payment = Payment(
        data, ledger, epsilon=epsilon, rho=rho, delta=delta, neighbours=neighbours, dossier=about
    )
    runs.claim_run(out, data, reading.get("labels"), holdout, holdout_labels)
    dataset = open_dataset(data, classes=classes, **persons, **reading)
    private = dataset.examples
    if private.classes.unlabelled:
        raise InputError("the data has no labels: use one folder a class, or --labels")
    extractor = extractor_for(private.source, backbone, input_size, weights)
    preparation = private.source.preparation
    width, public_source, held = extractor.width(private.source), None, None
    if holdout is not None:
        held = open_dataset(holdout, held_out_from=dataset, **persons, **held_reading)
        if extractor.width(held.examples.source) != width:
            raise InputError(f"the held-out features are not {width} wide, as the data's are")
    if public_data is not None:
        for sensitive in (data, holdout):
            overlap.refuse_nested_paths(sensitive, public_data)
        public_reading: Reading = {**for_any_source(reading), "preparation": preparation}
        public_source = open_source(public_data, **public_reading)
        pca = min(width, _DEFAULT_COMPONENTS) if pca is None else pca
    if pca is not None:
        inputs.check_pca(pca, width, private=public_source is None)
    remedies = Remedies(centre=bool(centre), pca=pca and int(pca), reweight=bool(reweight))
    settings: dict[str, Any] = {
        "classes": private.classes.names,
        "backbone": extractor.identity,
        "remedies": remedies,
        "public_pca": public_source is not None,
        "preparation": preparation,
    }
    if extractor.identity:
        for part in (dataset, held) if held else (dataset,):
            part.examples.source.keep((extractor.identity.input_size, 3))
    path = pathlib.Path(out, runs.CLASSIFIER_FILE)
    with payment.into(path, dataset, held, scored_later=True):
        if payment.earlier is None:
            with payment.spending(dataset, "classifier") as account:
                own, public = private.checked(), None
                rows = feature_rows(own, extractor)
                if public_source is not None and pca:
                    public = inputs.public_features(extractor, public_source, width, pca)
                    overlap.refuse_overlap(own.source, rows, public_source, public)
                    if held is not None:
                        held_rows = feature_rows(held.examples, extractor)
                        overlap.refuse_overlap(
                            held.examples.source, held_rows, public_source, public
                        )
                head = train_head(
                    rows, len(dataset.classes), account, remedies, public, calibrate=True
                )
                model = Classifier(
                    head=head, privacy=account.report(own.classes.source), **settings
                )
            payment.deliver(encode_classifier(model))
        else:
            model = load_classifier(payment.earlier)
            shape = {"width": width, "multi_label": dataset.multi_label}
            # How large pictures were decoded is no setting of the user's.
            same_decoding = dataclasses.replace(preparation, draft=model.preparation.draft)
            stored = vars(model) | {name: getattr(model, name) for name in shape}
            payment.reuse(model.privacy, stored, settings | shape | {"preparation": same_decoding})
            model = dataclasses.replace(model, privacy=payment.restated(model.privacy))
        if devices.is_leader():
            runs.write_privacy(path.parent, model.privacy)
            if held is not None:
                payment.score_holdout(
                    model.privacy,
                    "the classifier",
                    lambda _: probabilities_of(model.head, feature_rows(held.examples, extractor)),
                )
            _report(path.parent, model)
    return path


def _report(folder: pathlib.Path, model: Classifier) -> None:
    provenance = Provenance(
        backbones={"Features": model.backbone},
        preparation=model.backbone and model.preparation,
        size=model.backbone.input_size if model.backbone else None,
    )
    spent: dict[str, Any] = {
        "privacy": model.privacy,
        "classes": model.classes,
        "counts": model.head.counts,
    }
    advice = about_imbalance(model)
    write_report(folder, "Classifier", **spent, notes=advice, provenance=provenance)
    for caution in cautions.about_spend(**spent) + advice:
        _log.warning("%s", caution)
    _log.info("Classifier: %s", str(model.privacy))
