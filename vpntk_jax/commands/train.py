"""Spends a budget on a classifier."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from vpntk_jax.boundary import overlap
from vpntk_jax.boundary.classifier import feature_rows, probabilities_of, train_head
from vpntk_jax.boundary.examples import PrivateData, private_data
from vpntk_jax.boundary.holdout import Holdout
from vpntk_jax.boundary.spending import spend
from vpntk_jax.classifier.extractor import Source, extractor_for
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.commands import inputs
from vpntk_jax.data.base import Reading
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data, for_any_source
from vpntk_jax.diagnosis.advice import about_imbalance
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.files.classifier import Classifier, encode_classifier, load_classifier
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import DEFAULT_DELTA, make_budget
from vpntk_jax.privacy.rows import Rows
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
    note: str | None = None,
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
      note: a remark for the ledger's entry.
      **reading: how to read `data`; see docs/data.md. `multi_label` gives one sigmoid a label.
    """
    held_reading = inputs.holdout_reading(reading, holdout, holdout_labels)
    persons = (person_column, person_pattern)
    private = private_data(open_source(data, person_column, **reading), classes, *persons)
    budget = make_budget(
        epsilon=epsilon, rho=rho, delta=delta, neighbours=neighbours, unit=private.unit
    )
    runs.keep_apart(data, out)
    extractor = extractor_for(private.source, backbone, input_size, weights)
    preparation = private.source.preparation
    width, public_source, held = extractor.width(private.source), None, None
    if holdout is not None:
        runs.keep_apart(holdout, out)
        held_reading["preparation"] = preparation
        source = open_source(holdout, person_column, "test", **held_reading)
        if extractor.width(source) != width:
            raise InputError(f"the held-out features are not {width} wide, as the data's are")
        held = Holdout(private_data(source, private.classes, *persons))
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
    held_out: list[np.ndarray] = []  # Probabilities, kept in memory until the spend is paid.

    def make(account: Account) -> bytes:
        if extractor.identity:
            for part in (private, held.data) if held else (private,):
                part.source.keep((extractor.identity.input_size, 3))
        own, public = private.checked(), None
        if held is not None:
            held.reserve(account)
        if public_source is not None and pca:
            public = inputs.public_features(extractor, public_source, width, pca)

        def rows_apart(part: PrivateData[Source]) -> Rows:
            rows = feature_rows(part, extractor)
            if public_source is not None and public is not None:
                overlap.refuse_overlap(part.source, rows, public_source, public)
            return rows

        held_rows = held and rows_apart(held.data)
        rows, count = rows_apart(own), len(own.classes.names)
        head = train_head(rows, count, account, remedies, public, calibrate=True)
        if held_rows:
            held_out.append(probabilities_of(head, held_rows))
        report = account.report(own.classes.source)
        return encode_classifier(Classifier(head=head, privacy=report, **settings))

    def accept_earlier(path: pathlib.Path) -> None:
        model = load_classifier(path)
        shape = {"width": width, "multi_label": private.classes.multi_label}
        # How large pictures were decoded is no setting of the user's.
        same_decoding = dataclasses.replace(preparation, draft=model.preparation.draft)
        runs.reuse(
            path,
            vars(model) | vars(model.privacy) | {name: getattr(model, name) for name in shape},
            dataclasses.asdict(budget) | settings | shape | {"preparation": same_decoding},
        )

    path = pathlib.Path(out, runs.CLASSIFIER_FILE)
    with spend(path, budget, ledger, make=make, accept_earlier=accept_earlier, note=note):
        if devices.is_leader():
            model = load_classifier(path)
            runs.write_privacy(path.parent, model.privacy)
            if held is not None:
                held.score(path.parent, "the classifier", lambda _: held_out[0])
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
    write_report(folder, "A publishable classifier", **spent, notes=advice, provenance=provenance)
    for caution in cautions.about_spend(**spent) + advice:
        _log.warning("%s", caution)
    _log.info("Classifier: %s", str(model.privacy))
