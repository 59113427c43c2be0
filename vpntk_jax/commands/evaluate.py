"""Scores synthetic data, or a classifier, on real data."""

from typing import Any, Unpack

from vpntk_jax.core.dataset import Data, Reading
from vpntk_jax.core.evaluation import (
    ScoringConfig,
    open_real,
    open_samples,
    open_training,
    score_classifier,
    score_samples,
)
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.reports.scores import claim_scores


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
    fine_tuning_steps: int | None = None,
    size: int | None = None,
    probe_images: int = 1000,
    backbone: str | None = None,
    weights: PathLike | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """Scores `model`, or networks that it trains on `synthetic`, on `real`.

    The scores are sensitive: they have no noise, and no guarantee covers them.

    Args:
      synthetic: a run's folder or its images/, other class folders, an .npz with `images` and
        `labels`, or those arrays. A run's features.npz is scored with a linear probe alone.
      real: images as for `release`; of TFDS and CelebA, the test split. Classes match by name.
        They are prepared as the run's or the model's own images were.
      model: in place of `synthetic`, a classifier's file or folder. `real` may then be features.
      balanced: scores `model` as `predict` runs it with this option.
      train: the images that `synthetic` was made from, to train the same networks on, and to find
        the samples' nearest ones.
      train_split: their split, if it is not "train" of TFDS, CelebA or the like.
      train_labels: their label table.
      person_column: names each real image's person, so that intervals resample whole persons.
      person_pattern: the same, by a regular expression's first group in each file's name.
      out: a .json file for the result, outside any folder that is to be published. A page is
        written beside it.
      quality: "fast", or "standard" for a wider scratch network, a larger input to the pretrained
        one, and longer training of both.
      protocol: "small", or "full" for a ResNet18 that needs a GPU. Both start from scratch.
      steps: of the scratch network; by default those of the protocol.
      fine_tuning_steps: of the pretrained network; 0 for none. By default they shrink with `steps`.
      size: the side that all images are brought to; by default the samples' own, from 32 to 64.
      probe_images: images of each side for the linear probe and the distances; 0 for none.
      backbone: the pretrained network. By default dinov2_small is fine-tuned and resnet50 is
        probed, unless the run used them.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      seed: draws the first weights, the batches, the images compared and the resamples.
      **reading: how to read `real`; see docs/data.md. With `group_column`, each group is scored.

    Returns:
      `auc`, `accuracy` and `balanced_accuracy`; by class, `class_auc`, `class_accuracy`,
      `sensitivity` and `specificity`; `confusion_matrix`, `calibration` and `intervals`; for
      samples, `layout_precision` and `layout_recall`; `recipients`, `groups`, `features`,
      `nearest`, `operating_point` and `unfamiliar`, or None; `private` (false); and the settings.
      See docs/evaluation.md.
    """
    if real is None or (synthetic is None) == (model is None):
        raise InputError("give --real, and either --synthetic or --model")
    if train is None and (train_split or train_labels):
        raise InputError("--train_split and --train_labels describe --train, which is missing")
    if model is None and balanced:
        raise InputError("--balanced applies to --model, not to --synthetic")
    if model is not None and any(x is not None for x in (train, steps, fine_tuning_steps)):
        raise InputError(
            "--train, --steps and --fine_tuning_steps apply to --synthetic, not to --model"
        )
    config = ScoringConfig(
        quality=quality,
        protocol=protocol,
        steps=steps,
        fine_tuning_steps=fine_tuning_steps,
        size=size,
        probe_images=probe_images,
        backbone=backbone,
        seed=seed,
    )
    if out is not None:
        claim_scores(out)

    if model is not None:
        classifier = Classifier.load(model)
        reading["preparation"] = classifier.preparation
        reading["multi_label"] = classifier.multi_label or reading.get("multi_label", False)
        test = open_real(real, person_column, person_pattern, reading)
        found = score_classifier(
            classifier, test, balanced=balanced, backbone=backbone, weights=weights, seed=seed
        )
    else:
        assert synthetic is not None
        samples = open_samples(synthetic, reading)
        if samples.preparation is not None:
            reading["preparation"] = samples.preparation
        reading["multi_label"] = samples.source.multi_label or reading.get("multi_label", False)
        test = open_real(real, person_column, person_pattern, reading)
        training = (
            None
            if train is None
            else open_training(
                train, train_split, train_labels, reading, person_column, person_pattern
            )
        )
        found = score_samples(samples, test, config, train=training, weights=weights)
    if out is not None:
        found.save(out)
    return found.scores
