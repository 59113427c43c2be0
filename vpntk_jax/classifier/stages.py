"""The second job from files to files: train a private classifier, and predict with it."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence
from typing import NamedTuple

from vpntk_jax import runs, storage, tables
from vpntk_jax.backbones.loading import reload_backbone
from vpntk_jax.classifier import public_data as public
from vpntk_jax.classifier.features import Extractor, extractor_for, open_source
from vpntk_jax.classifier.model import Classifier, load_classifier, save_classifier
from vpntk_jax.classifier.training import Remedies, train_head
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.classes import choose_classes, warn_about_classes
from vpntk_jax.data.sources import Data
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.budget import DEFAULT_DELTA, make_budget
from vpntk_jax.privacy.report import describe, privacy_report, warn_if_delta_is_large
from vpntk_jax.storage import PathLike

_DEFAULT_COMPONENTS = 64

_log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    file: str  # The path within the folder, or the row's number.
    label: str
    probability: float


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
    value_range: tuple[float, float] | None = None,
    skip_unreadable: bool = False,
) -> pathlib.Path:
    """Spends a budget on a classifier, writes it and privacy.json to `out`, and returns its path.

    The guarantee is for adding or removing one image, given the list of classes. If `out` holds
    a classifier with the same settings, that one is kept and nothing is spent.

    Args:
      data: images as for `release`; or an .npz with `features` and `labels`, or that pair of
        arrays. Each row of features must come from one example and public models alone.
      out: a folder, all of which may be published.
      epsilon: the privacy budget. Give this or `rho`.
      rho: the budget in zCDP.
      delta: the chance that the guarantee fails; keep it below one over the data's size.
      classes: the public list of classes. Without it, the data's labels are published un-noised.
      backbone: "dinov2_small" (the default), "vit_b16", "resnet18" or "resnet50". With features,
        the backbone that they came from, so that the classifier can take images.
      input_size: the backbone's input in pixels, by default 224.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      centre: subtract the noised mean.
      pca: keep this many components, fitted on `public_data` or else privately.
      public_data: public images or features for the PCA, which then defaults to 64 components.
      reweight: weight classes equally, by their noised counts.
      value_range: of an array's values; by default (0, 255) for integers and (0, 1) for floats.
      skip_unreadable: leave out files that cannot be decoded, instead of refusing them.
    """
    budget = make_budget(epsilon=epsilon, rho=rho, delta=delta)
    source = open_source(data, value_range, skip_unreadable)
    runs.keep_apart(data, out)
    chosen = choose_classes(source.labels, classes)
    extractor = extractor_for(source, backbone, input_size, weights)
    width, public_source = extractor.width(source), None
    if public_data is not None:
        public_source = open_source(public_data, value_range, skip_unreadable)
        public.refuse_nested_paths(data, public_data)
        pca = min(width, _DEFAULT_COMPONENTS) if pca is None else pca
    if pca is not None:
        public.check_pca(pca, width, private=public_source is None)
    remedies = Remedies(centre=bool(centre), pca=pca and int(pca), reweight=bool(reweight))
    settings = {
        "classes": chosen.names,
        "backbone": extractor.identity,
        "remedies": remedies,
        "public_pca": public_source is not None,
    }
    with runs.locked(out) as folder:
        path = folder / runs.CLASSIFIER_FILE
        if path.exists():
            model = load_classifier(path)
            runs.reuse(
                path,
                vars(model) | model.privacy | {"width": model.width},
                dataclasses.asdict(budget) | settings | {"width": width},
            )
        else:
            runs.require_unspent(folder)
            public_features = None
            if public_source is not None and pca:
                public_features = public.public_features(extractor, public_source, width, pca)
            source.check()
            warn_about_classes(chosen, source.labels)
            features, labels = extractor.extract(source, chosen.indices(source.labels))
            if public_features is not None:
                public.refuse_overlap(source, features, labels, public_features)
            accountant = Accountant(budget)
            head = train_head(
                features, labels, len(chosen.names), accountant, remedies, public_features
            )
            report = privacy_report(accountant, chosen.source)
            model = Classifier(head=head, privacy=report, **settings)  # type: ignore[arg-type]
            save_classifier(path, model)
            warn_if_delta_is_large(budget.delta, head.counts.sum())
        runs.write_privacy(folder, model.privacy)
    _log.info("Classifier: %s", describe(model.privacy))
    return path


def predict(
    model: PathLike,
    data: Data,
    *,
    out: PathLike | None = None,
    backbone: str | None = None,
    weights: PathLike | None = None,
    value_range: tuple[float, float] | None = None,
    skip_unreadable: bool = False,
) -> list[Prediction]:
    """Each example's most likely label. Spends no budget, and does not protect `data`.

    Args:
      model: a classifier's file or folder.
      data: a folder of images at any depth, an .npz, or an (images or features, None) pair.
      out: a .csv file for the result: file,label,probability.
      backbone: if given, the model must have been trained with it.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      value_range: of an array's values.
      skip_unreadable: leave out files that cannot be decoded, instead of refusing them.
    """
    classifier = load_classifier(runs.find(model, runs.CLASSIFIER_FILE))
    identity, source = classifier.backbone, open_source(data, value_range, skip_unreadable)
    trained_on = identity.name if identity else "a user's own features"
    if backbone not in (None, trained_on):
        raise InputError(f"the model is from another backbone: {trained_on}, not {backbone}")
    extractor = Extractor()
    if identity and isinstance(source, ImageSource):
        extractor = Extractor(reload_backbone(identity, weights), identity)
    if extractor.width(source) != classifier.width:
        raise InputError(
            f"the model is from another backbone: it takes {classifier.width} features "
            f"({trained_on}), and these are {extractor.width(source)} wide"
        )
    if out is not None:
        storage.check_output_file(out, ".csv")
        runs.warn_if_publishable(out)
    names, features = extractor.readable(source)
    predictions = [
        Prediction(name, classifier.classes[row.argmax()], round(float(row.max()), 6))
        for name, row in zip(names, classifier.head.probabilities(features), strict=True)
    ]
    if out is not None:
        tables.write_csv(out, Prediction._fields, predictions)
    return predictions
