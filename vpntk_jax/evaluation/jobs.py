"""Puts the scores of samples, or of a classifier, together."""

import dataclasses
import logging
import pathlib
from typing import Any

import numpy as np

from vpntk_jax.classifier.novelty import novelty
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.evaluation import fine_tuning, likeness, metrics, pictures
from vpntk_jax.evaluation.features import feature_scores
from vpntk_jax.evaluation.lessons import Lessons, lessons_of
from vpntk_jax.evaluation.outcomes import Outcomes, labelled_rows
from vpntk_jax.evaluation.pretrained import TO_FINE_TUNE, TO_PROBE, Judge, judge_for
from vpntk_jax.evaluation.real import Real, labelled, outcomes_of, require_matching
from vpntk_jax.evaluation.recipients import recipients
from vpntk_jax.evaluation.settings import ScoringConfig
from vpntk_jax.evaluation.synthetic import Samples, probe_scorer
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.reports.scores import claim_scores, write_scores_page

_MOST_REAL_LESSONS = 50_000  # They are held in memory.

_log = logging.getLogger(__name__)


def _no_scores() -> dict[str, Any]:
    parts = "model", "features", "nearest", "recipients", "groups", "operating_point", "unfamiliar"
    return {"private": False} | dict.fromkeys(parts)


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    """Sensitive: `scores` have no noise, and the pictures show real images."""

    scores: dict[str, Any] = dataclasses.field(default_factory=_no_scores)
    roc_curves: dict[str, tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=dict)
    side_by_side: dict[str, pictures.Pair] = dataclasses.field(default_factory=dict)
    nearest_pairs: dict[str, pictures.Pair] = dataclasses.field(default_factory=dict)

    def save(self, path: PathLike) -> None:
        """Writes a .json file and a page beside it, for their owner alone."""
        claim_scores(path)
        storage.write_bytes(path, storage.json_bytes(self.scores), sensitive=True)
        parts = self.roc_curves, self.side_by_side, self.nearest_pairs
        write_scores_page(pathlib.Path(path), self.scores, *parts)


def of_classifier(
    classifier: Classifier,
    real: Real,
    balanced: bool,
    backbone: str | None,
    weights: PathLike | None,
    seed: int,
) -> Evaluation:
    source = classifier.privacy.class_names_source
    classes = Classes(classifier.classes, source, classifier.multi_label)
    require_matching(real.source, classes, "the classifier")
    model = dataclasses.replace(classifier, weights=weights) if weights else classifier
    model = model.balanced() if balanced else model
    extractor, real = model.extractor_for(real.source, backbone), labelled(real, classes)
    real.source.check()
    features, read = extractor.extract(real.source, np.zeros(len(real.source.names), np.int32))
    chances, distances = (
        model.head.probabilities(features),
        novelty(model.head.preprocessing, features),
    )
    outcomes = outcomes_of(
        real,
        classes,
        np.where(read[:, None] >= 0, chances, np.nan),
        answers=np.asarray(model.head.decisions(chances)),
        unfamiliar=None if distances is None else distances > 1,
    )
    _add(found := Evaluation(), "the classifier" + " with --balanced" * balanced, outcomes, seed)
    if point := model.operating_point:
        names = "positive", "target", "threshold"
        found.scores["operating_point"] = {name: getattr(point, name) for name in names}
    return found


def of_samples(
    samples: Samples,
    real: Real,
    training: ImageSource | None,
    config: ScoringConfig,
    weights: PathLike | None,
) -> Evaluation:
    found, made, test, classes = Evaluation(), samples.source, real.source, samples.classes
    if not isinstance(test, ImageSource):
        raise InputError("samples are scored on real images, and these are features")
    if classes.unlabelled:
        _log.warning("The samples have fewer than two classes, so only their likeness is scored")
    else:
        require_matching(test, classes, "the synthetic data")
        real = labelled(real, classes)
    if isinstance(made, FeatureTable):
        if training is not None:
            raise InputError("--train compares images, and these samples are features")
        test.check()
        outcomes = outcomes_of(
            real, classes, probe_scorer(made, samples.origin, classes, weights)(real.source)
        )
        _add(found, "a linear probe on synthetic features", outcomes, config.seed)
        return found

    side, seed = pictures.side_of(made), config.seed
    size = found.scores["size"] = config.size_for(side)
    prober, tuned = (
        judge_for(choices, samples.used, config.backbone, weights)
        if wanted and not classes.unlabelled
        else None
        for choices, wanted in (
            (TO_PROBE, config.probe_images),
            (TO_FINE_TUNE, config.fine_tuning_length),
        )
    )
    for source in (made, test):
        source.keep((size, 3), (likeness.LAYOUT_SIDE, 1))
        source.check()
    found.scores.update(likeness.layout_scores(made, test, seed))
    found.side_by_side.update(pictures.side_by_side(test, made, classes, side, seed))
    if training is not None:
        training.keep((size, 3), (likeness.NEAREST_SIDE, 1))
        training.check()
        _add_nearest(found, made, test, training, side, seed)
    if prober:
        found.scores["features"] = feature_scores(
            prober.load(size / 32),
            made,
            test,
            classes,
            size=size,
            images=config.probe_images,
            seed=seed,
        )
    if not classes.unlabelled:
        lessons = lessons_of(made, classes, size), _real_lessons(training, classes, size, seed)
        _add_recipients(found, *lessons, samples.probabilities, real, tuned, config)
    return found


def _add(found: Evaluation, model: str, outcomes: Outcomes, seed: int) -> None:
    found.scores.update(metrics.clinical_scores(outcomes, seed), model=model)
    found.roc_curves.update(metrics.roc_curves(outcomes))


def _add_recipients(
    found: Evaluation,
    made: Lessons,
    training: Lessons | None,
    probabilities: np.ndarray | None,
    real: Real,
    judge: Judge | None,
    config: ScoringConfig,
) -> None:
    scores, pretrained = found.scores, None
    scores.update(cnn=vars(config.scratch), fine_tuning=None, recipients={})
    if judge:
        extractor = judge.load(made.size / (64 if config.is_fast else 32))
        assert extractor.identity is not None
        pretrained, scores["fine_tuning"] = (
            extractor.loaded,
            {
                "network": extractor.identity.name,
                "input_size": extractor.identity.input_size,
                "steps": config.fine_tuning_length,
                "batch_size": fine_tuning.BATCH_SIZE,
            },
        )
    for name, scorer in recipients(made, probabilities, training, pretrained, config):
        outcomes = outcomes_of(real, made.classes, scorer(real.source))
        if name == "scratch":
            _add(found, config.scratch.description, outcomes, config.seed)
        scores["recipients"][name] = metrics.brief_scores(outcomes, config.seed)


def _real_lessons(
    training: ImageSource | None, classes: Classes, size: int, seed: int
) -> Lessons | None:
    if training is None:
        return None
    if training.multi_label != classes.multi_label or not len(
        rows := labelled_rows(training, classes)
    ):
        _log.warning("--train has none of the samples' labels, so no network is trained on it")
        return None
    return lessons_of(training.subset(rows).sample(_MOST_REAL_LESSONS, seed), classes, size)


def _add_nearest(
    found: Evaluation,
    made: ImageSource,
    test: ImageSource,
    training: ImageSource,
    side: int,
    seed: int,
) -> None:
    samples, held_out = likeness.nearest_matches(made, test, training, seed)
    scores = found.scores["nearest"] = likeness.nearest_scores(samples, held_out)
    if copies := scores["test"]["copies"]:
        _log.warning("%d test images are also in --train, or nearly so", copies)
    found.nearest_pairs["synthetic"] = pictures.closest_pairs(made, training, samples, side)
    found.nearest_pairs["test"] = pictures.closest_pairs(test, training, held_out, side)
