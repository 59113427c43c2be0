"""Scores synthetic data, or a classifier, on real data."""

import dataclasses
import logging
import pathlib
from typing import Any, Unpack

from vpntk_jax.classifier import calibration
from vpntk_jax.classifier.extractor import Source
from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.labels.classes import UNLABELLED, Classes, classes_of, distinct
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.reading import for_any_source, is_multi_label
from vpntk_jax.data.sources.features import FeatureTable, open_source
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_choice, require_integer, require_seed
from vpntk_jax.evaluation import likeness, metrics, pictures
from vpntk_jax.evaluation.features import feature_scores, unused_extractor
from vpntk_jax.evaluation.outcomes import Predictor, outcomes_of, persons_in, require_matching
from vpntk_jax.evaluation.scorers import extractor_of, head_scorer
from vpntk_jax.evaluation.synthetic import open_synthetic, probe_scorer, run_header, used_backbones
from vpntk_jax.evaluation.training import scoring_settings, train_scorer
from vpntk_jax.files import outputs, runs
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.presets.quality import SIZES
from vpntk_jax.reports.scores import page_beside, write_scores_page
from vpntk_jax.runtime import devices

_log = logging.getLogger(__name__)


def evaluate(
    synthetic: Data | None = None,
    real: Data | None = None,
    *,
    model: PathLike | None = None,
    balanced: bool = False,
    train: Data | None = None,
    train_split: str | None = None,
    train_labels: PathLike | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    out: PathLike | None = None,
    quality: str = "fast",
    protocol: str = "small",
    steps: int | None = None,
    size: int = 32,
    probe_images: int = 1000,
    backbone: str | None = None,
    weights: PathLike | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """Scores `model`, or a network that it trains on `synthetic`, on `real`.

    The scores are sensitive: they have no noise, and no guarantee covers them.

    Args:
      synthetic: a run's folder or its images/, other class folders, an .npz with `images` and
        `labels`, or those arrays. A run's features.npz is scored with a linear probe alone.
      real: images as for `release`; of TFDS and CelebA, the test split. Classes match by name.
        They are prepared as the run's or the model's own images were.
      model: in place of `synthetic`, a classifier's file or folder. `real` may then be features.
      balanced: scores `model` as `predict` runs it with this option.
      train: the images that `synthetic` was made from, to find the samples' nearest ones.
      train_split: their split, if it is not "train" of TFDS, CelebA or the like.
      train_labels: a table that lists their files, if their folder holds others too.
      person_column: names each real image's person, so that intervals resample whole persons.
      person_pattern: the same, by a regular expression's first group in each file's name.
      out: a .json file for the result, outside any folder that is to be published. A page is
        written beside it.
      quality: of the small CNN: "fast", or "standard" for a wider one trained for longer.
      protocol: "small", or "full" for a ResNet18 that needs a GPU. Both start from scratch.
      steps: the length of the training; by default that of the protocol.
      size: the side that images are brought to for that network and the probe.
      probe_images: images of each side for the linear probe and the distances; 0 for none.
      backbone: for those; by default resnet50, unless the run used it.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      seed: draws the first weights, the batches, the images compared and the resamples.
      **reading: how to read `real`; see docs/data.md.

    Returns:
      `auc`, `accuracy` and `balanced_accuracy`; by class, `class_auc`, `class_accuracy`,
      `sensitivity` and `specificity`; `confusion_matrix`, `calibration` and `intervals`; for
      samples, `layout_precision` and `layout_recall`; `features` and `nearest`, or None;
      `private` (false); and the settings. docs/evaluation.md defines them.
    """
    if real is None or (synthetic is None) == (model is None):
        raise InputError("give --real, and either --synthetic or --model")
    if train is None and (train_split or train_labels):
        raise InputError("--train_split and --train_labels describe --train, which is missing")
    if model is None and balanced:
        raise InputError("--balanced applies to --model, not to --synthetic")
    if model is not None and (train is not None or steps is not None):
        raise InputError("--train and --steps apply to --synthetic, not to --model")
    settings = scoring_settings(protocol, quality, steps)
    require_choice("size", size, SIZES)
    require_integer("probe_images", probe_images, 0, 20_000)
    require_seed(seed)
    if out is not None:
        outputs.claim(out, ".json", outputs.json_with("private", "features", "model"))
        outputs.claim(page_beside(pathlib.Path(out)), ".html", outputs.is_page)
        runs.warn_if_publishable(out)

    result: dict[str, Any] = {"private": False, "model": None, "features": None, "nearest": None}
    rows: dict[str, pictures.Pair] = {}
    nearest: dict[str, pictures.Pair] = {}
    curves, scorer = {}, None
    if synthetic is None:
        assert model is not None
        test, classes, scorer = _of_model(
            model, balanced, real, person_column, backbone, weights, reading
        )
        samples, result["model"] = None, "the classifier" + " with --balanced" * balanced
    else:
        header = run_header(synthetic)
        if header:
            reading["preparation"] = Preparation.from_json(header.get("preparation"))
        samples, origin = open_synthetic(synthetic, **_for_samples(reading))
        reading["multi_label"] = samples.multi_label or reading.get("multi_label", False)
        test = open_images(real, person_column, "test", **reading)
        classes = _classes(samples, test)
    persons = persons_in(test, person_column, person_pattern)

    if isinstance(samples, FeatureTable):
        if train is not None:
            raise InputError("--train compares images, and these samples are features")
        test.check()
        scorer = probe_scorer(samples, origin, classes, weights)
        result["model"] = "a linear probe on synthetic features"
    elif samples is not None:
        assert isinstance(test, ImageSource)
        for source in (samples, test):
            source.keep((size, 3), (likeness.LAYOUT_SIDE, 1))
            source.check()
        side = pictures.side_of(samples)
        result |= likeness.layout_scores(samples, test, seed)
        rows = pictures.side_by_side(test, samples, classes, side, seed)
        if train is not None:
            training = _training(train, train_split, train_labels, reading)
            result["nearest"], nearest = _nearest(samples, test, training, side, seed)
        if probe_images and not classes.unlabelled:
            extractor = unused_extractor(used_backbones(header), backbone, weights, size)
            with devices.above_the_boundary():
                result["features"] = extractor and feature_scores(
                    extractor, samples, test, classes, size=size, images=probe_images, seed=seed
                )
        if not classes.unlabelled:
            scorer = train_scorer(samples, classes, settings, size, seed)
            result |= {"model": settings.description, "cnn": vars(settings)}

    if scorer:
        with devices.above_the_boundary():
            outcomes = outcomes_of(scorer, test, classes, persons)
        result |= metrics.clinical_scores(outcomes, seed)
        curves = metrics.roc_curves(outcomes)
    if out is not None:
        storage.write_bytes(out, storage.json_bytes(result))
        write_scores_page(pathlib.Path(out), result, curves, rows, nearest)
    return result


def _of_model(
    model: PathLike,
    balanced: bool,
    real: Data,
    person_column: str | None,
    backbone: str | None,
    weights: PathLike | None,
    reading: Reading,
) -> tuple[Source, Classes, Predictor]:
    classifier = load_classifier(runs.find(model, runs.CLASSIFIER_FILE))
    classes = Classes(
        classifier.classes, classifier.privacy.class_names_source, classifier.multi_label
    )
    reading["preparation"] = classifier.preparation
    reading["multi_label"] = classifier.multi_label or reading.get("multi_label", False)
    test = open_source(real, person_column, "test", **reading)
    require_matching(test, classes, "the classifier")
    extractor = extractor_of(classifier, test, backbone, weights)
    if extractor.identity:
        test.keep((extractor.identity.input_size, 3))
    test.check()
    head = classifier.head
    if balanced and not classifier.remedies.reweight:
        head = calibration.balanced(head, classifier.counts)
    return test, classes, head_scorer(extractor, head)


def _for_samples(reading: Reading) -> dict[str, Any]:
    kept = {name: reading.get(name, False) for name in ("skip_unreadable", "ignore_checks")}
    return kept | {"multi_label": is_multi_label(reading)}


def _classes(samples: Source, test: Source) -> Classes:
    if not samples.multi_label and len(distinct(samples.labels)) < 2:
        _log.warning("The samples have fewer than two classes, so only their likeness is scored")
        return Classes((UNLABELLED,), "given")
    classes = dataclasses.replace(classes_of(samples), source="data")
    require_matching(test, classes, "the synthetic data")
    return classes


def _training(
    train: Data, split: str | None, table: PathLike | None, reading: Reading
) -> ImageSource:
    """Read like the real images, but without their labels."""
    options = for_any_source(reading) | {"split": split, "labels": table, "unlabelled": True}
    if table:
        options["file_column"] = reading.get("file_column")
    if isinstance(train, str) and train.startswith("tfds:"):
        options["tfds_dir"] = reading.get("tfds_dir")
    training = open_images(train, **options)
    training.keep((likeness.NEAREST_SIDE, 1))
    training.check()
    return training


def _nearest(
    samples: ImageSource, test: ImageSource, training: ImageSource, side: int, seed: int
) -> tuple[dict[str, Any], dict[str, pictures.Pair]]:
    made, held_out = likeness.nearest_matches(samples, test, training, seed)
    scores = likeness.nearest_scores(made, held_out)
    if copies := scores["test"]["copies"]:
        _log.warning("%d test images are also in --train, or nearly so", copies)
    return scores, {
        "synthetic": pictures.closest_pairs(samples, training, made, side),
        "test": pictures.closest_pairs(test, training, held_out, side),
    }
