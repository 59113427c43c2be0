"""A private classifier: NoisyGD on a frozen backbone's descriptors, and several sites' as one."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optax

from vpntk_jax.boundary import overlap
from vpntk_jax.boundary.classifier.features import probabilities_of
from vpntk_jax.boundary.classifier.job import noised_classifier, refuse_public_copies
from vpntk_jax.boundary.classifier.training import Method
from vpntk_jax.classifier import combining, operating_point
from vpntk_jax.classifier.extractor import QUALITIES, Source, extractor_for
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.core.accountant import Accountant
from vpntk_jax.core.dataset import Dataset
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import for_any_source
from vpntk_jax.errors import InputError, require_choice, require_integer
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.models.backbones.loading import Choice, Weights
from vpntk_jax.privacy.dossier import Dossier
from vpntk_jax.privacy.sites import combined_claim

_DEFAULT_COMPONENTS = 64
_MOST_COMPONENTS, _MOST_STEPS = 4096, 100_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    """All of it is published.

    Attributes:
      quality: "fast", the default, or "best". It chooses the backbone, if none is given.
      input_size: the backbone's input in pixels.
      centre: subtract the features' noised mean.
      pca: keep this many components, fitted on public data or else with noise.
      reweight: weight classes equally; by default, where their noised counts differ much.
      sensitivity: set the threshold so that this share of `positive` is found.
      positive: that class; by default, of two classes the one that is not called normal.
      steps: of the descent; by default 20 to 80, by the noised size and the budget.
    """

    quality: str | None = None
    input_size: int | None = None
    centre: bool = True
    pca: int | None = None
    reweight: bool | None = None
    sensitivity: float | None = None
    positive: str | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.quality is not None:
            require_choice("quality", self.quality, QUALITIES)
        if self.steps is not None:
            require_integer("steps", self.steps, 1, _MOST_STEPS)
        wanted = self.sensitivity
        if wanted is not None and not (isinstance(wanted, numbers.Real) and 0 < wanted < 1):
            raise InputError(f"sensitivity must lie between 0 and 1, such as 0.95, not {wanted}")


def noisy_gd(
    data: Dataset,
    accountant: Accountant,
    config: ClassifierConfig | None = None,
    *,
    optimiser: optax.GradientTransformation | None = None,
    backbone: Choice | None = None,
    weights: Weights = None,
    public_data: Any = None,
) -> Classifier:
    """Spends the accountant's budget on a linear head, by full-batch descent with noise.

    Args:
      data: labelled images, or features that each come from one example and public models alone.
      accountant: the budget.
      config: the settings.
      optimiser: gets each step's noised mean gradient. By default momentum, at a rate that suits
        the noised size and the budget.
      backbone: a built-in name, a hub name, a folder, or a frozen Flax module. It must be public,
        and treat each image alone, which the row check tests.
      weights: a folder with the backbone's files, in place of the hub.
      public_data: public images or features for a PCA, as an array or a path.
    """
    return Training(data, config, backbone, weights, public_data).run(accountant, optimiser)


class Training:
    """`noisy_gd` in two halves: whatever can be refused is refused before `run`."""

    def __init__(
        self,
        data: Dataset,
        config: ClassifierConfig | None = None,
        backbone: Choice | None = None,
        weights: Weights = None,
        public_data: Any = None,
    ):
        config, source = config or ClassifierConfig(), data.examples.source
        if data.examples.classes.unlabelled:
            raise InputError("the data has no labels: use one folder a class, or --labels")
        self.target = operating_point.target_of(
            config.sensitivity, config.positive, data.classes, data.multi_label
        )
        self._data, self._steps = data, config.steps
        self._extractor = extractor_for(
            source, backbone, config.input_size, weights, config.quality
        )
        self._extractor.keep(source)
        self._width, self._public, pca = self._extractor.width(source), None, config.pca
        if public_data is not None:
            reading: Any = {**for_any_source(source.reading), "preparation": data.preparation}
            is_array = hasattr(public_data, "shape")
            self._public = open_source((public_data, None) if is_array else public_data, **reading)
            pca = min(self._width, _DEFAULT_COMPONENTS) if pca is None else pca
        if pca is not None:
            require_integer("pca", pca, 2, min(self._width, _MOST_COMPONENTS))
        self._remedies = Remedies(
            centre=bool(config.centre),
            pca=pca and int(pca),
            reweight=None if config.reweight is None else bool(config.reweight),
        )

    def run(
        self, accountant: Accountant, optimiser: optax.GradientTransformation | None = None
    ) -> Classifier:
        if not isinstance(optimiser, optax.GradientTransformation | None):
            raise InputError("optimiser must be an optax transformation, such as optax.sgd(1.0)")
        examples, extractor = self._data.examples, self._extractor
        method = Method(self._remedies, None, self._public_features, optimiser, self._steps)
        with accountant.spending(self._data, "classifier") as account:
            head, point = noised_classifier(
                examples, account, extractor, method, self.target, self._public
            )
            privacy = account.report(examples.classes.source)
        return Classifier(
            head=head,
            classes=self._data.classes,
            backbone=extractor.identity,
            descriptor=extractor.descriptor,
            remedies=self._remedies,
            public_pca=self._public is not None,
            operating_point=point,
            privacy=privacy,
            preparation=self._data.preparation,
            weights=extractor.weights,
        )

    def admit(self, holdout: Dataset) -> None:
        """Refuses held-out examples that could not be scored, or that are also public."""
        if self._extractor.width(holdout.examples.source) != self._width:
            raise InputError(f"the held-out features are not {self._width} wide, as the data's are")
        self._extractor.keep(holdout.examples.source)
        if self._public is not None and self._public_features is not None:
            public = self._public, self._public_features
            refuse_public_copies(holdout.examples, self._extractor, *public)

    def scorer(self, model: Classifier) -> Callable[[Source], np.ndarray]:
        """For a holdout's mechanism."""
        return functools.partial(probabilities_of, self._extractor, model.head)

    @property
    def positive(self) -> int | None:
        """The class that a sensitivity is of, if that is known."""
        if self.target:
            return self.target.positive
        return operating_point.positive_class(self._data.classes, None, self._data.multi_label)

    def settings(self, model: Classifier) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those of an earlier model, and those that it must have to stand for this run."""
        point = model.operating_point
        # How large pictures were decoded is no setting of the user's.
        preparation = dataclasses.replace(self._data.preparation, draft=model.preparation.draft)
        wanted = {
            "classes": self._data.classes,
            "backbone": self._extractor.identity,
            "remedies": self._remedies,
            "public_pca": self._public is not None,
            "preparation": preparation,
            "width": self._width,
            "multi_label": self._data.multi_label,
        }
        return (
            {name: getattr(model, name) for name in wanted}
            | {"sensitivity": point and (point.target, point.positive)},
            wanted | {"sensitivity": self.target and (self.target.sensitivity, self.target.name)},
        )

    @functools.cached_property
    def _public_features(self) -> np.ndarray | None:
        if self._public is None or not (components := self._remedies.pca):
            return None
        if (width := self._extractor.width(self._public)) != self._width:
            raise InputError(
                f"the public features are {width} wide and the sensitive ones {self._width}; "
                "both must come from one backbone"
            )
        _, features = self._extractor.readable(self._public)
        if (distinct := len({row.tobytes() for row in features})) <= components:
            raise InputError(
                f"the public data is too small for a PCA of {components} components: it needs more "
                f"examples than that, and has {distinct} distinct ones"
            )
        return features


refuse_nested_paths = overlap.refuse_nested_paths


def combine_classifiers(
    models: Sequence[Classifier], *, disjoint: bool = False, dossier: Dossier | None = None
) -> Classifier:
    """One classifier from several sites' or quarters'. It reads no data, and spends nothing.

    Sites may differ in their budgets and lack a class, but need one backbone. Their operating
    points do not carry over, since the combined scores are new.

    Args:
      models: each site's, in any order; one may be combined already.
      disjoint: your statement that no person is in two of them. The claim is then the weakest
        site's own; otherwise their budgets add up.
      dossier: what the result's page says of the data, the purpose and the parties.
    """
    if len(models) < 2:
        raise InputError("give at least two classifiers to combine")
    first = models[0]
    for number, model in enumerate(models, 1):
        for name, own, theirs in zip(_SHARED, _shared(first), _shared(model), strict=True):
            if own != theirs:
                raise InputError(
                    f"inputs 1 and {number} differ in their {name} ({own}; {theirs}), so they "
                    "take different features; all sites must train with the same flags"
                )
    parts = [(model.privacy, model.head.counts) for model in models]
    privacy = combined_claim(parts, disjoint=disjoint, dossier=dossier)
    sites = [combining.Site(m.head, m.classes, m.counts.noise_stddev) for m in models]
    sites, classes = combining.in_one_spelling(sites)
    return dataclasses.replace(
        first,
        head=combining.combined_head(sites, classes),
        classes=classes,
        remedies=Remedies(),
        public_pca=any(model.public_pca for model in models),
        operating_point=None,
        privacy=privacy,
    )


_SHARED = ("backbone", "descriptor", "framing", "window")


def _shared(model: Classifier) -> tuple[object, ...]:
    """Sites' files may keep their values in different ranges, so that is not compared."""
    return model.backbone, model.descriptor, model.preparation.framing, model.preparation.window
