"""A trained classifier, and its file."""

import dataclasses
import functools
import pathlib
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from vpntk_jax.classifier import imbalance
from vpntk_jax.classifier.descriptors import MOMENTS, PLAIN
from vpntk_jax.classifier.extractor import Extractor, Source
from vpntk_jax.classifier.head import Head, Remedies
from vpntk_jax.classifier.novelty import novelty
from vpntk_jax.classifier.operating_point import OperatingPoint
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.sources.features import FeatureTable, open_source
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, require_choice
from vpntk_jax.files import runs
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.models.backbones.loading import Choice, Weights, is_same_backbone
from vpntk_jax.privacy.report import Noised, PrivacyReport, Purpose


@dataclasses.dataclass(frozen=True, kw_only=True)
class Classifier:
    """All of it may be published. Using it spends nothing, and does not protect what it is used on.

    Its methods take images as count × height × width (× channels), or their features as count ×
    features.
    """

    head: Head
    classes: tuple[str, ...]
    backbone: BackboneIdentity | None  # None for a user's own features.
    remedies: Remedies
    public_pca: bool
    privacy: PrivacyReport
    preparation: Preparation = dataclasses.field(default_factory=Preparation)
    descriptor: str = PLAIN
    operating_point: OperatingPoint | None = None
    # Where the backbone is found, if not on the hub: a folder or a module. It is not stored.
    weights: Weights = dataclasses.field(default=None, compare=False, repr=False)

    def probabilities(self, images: Any) -> Float[np.ndarray, "example class"]:
        return self.head.probabilities(self._features(images))

    def decisions(self, images: Any) -> Bool[np.ndarray, "example class"]:
        """The class or the labels that each image is given, at the model's operating point."""
        return np.asarray(self.head.decisions(self.probabilities(images)))

    def novelty(self, images: Any) -> Float[np.ndarray, "example"] | None:
        """Past 1, an image is not like the training data. None if the model cannot tell."""
        return novelty(self.head.preprocessing, self._features(images))

    def balanced(self) -> "Classifier":
        """The model for a population in which all classes are equally common."""
        if self.operating_point:
            raise InputError("this model decides at its --sensitivity, so leave out --balanced")
        return dataclasses.replace(self, head=imbalance.balanced(self.head, self.counts))

    def save(self, path: storage.PathLike) -> pathlib.Path:
        """To a .safetensors file, or into a folder. It never replaces another file."""
        file, content = pathlib.Path(path), encode_classifier(self)
        file = file if file.suffix == runs.STORED else file / runs.CLASSIFIER_FILE
        if not file.exists():
            storage.write_bytes(file, content)
        elif encode_classifier(load_classifier(file)) != content:
            raise InputError(f"{file} holds another classifier, which cannot be made again")
        return file

    @staticmethod
    def load(path: storage.PathLike, *, backbone: Weights = None) -> "Classifier":
        """From its file or folder. A module of your own is not stored, so give it again.
        `backbone` may also be a folder of weights, in place of the hub."""
        stored = load_classifier(runs.find(path, runs.CLASSIFIER_FILE))
        return dataclasses.replace(stored, weights=backbone)

    @property
    def multi_label(self) -> bool:
        return self.head.multi_label

    @property
    def counts(self) -> Noised:
        """Of combined sites, the noise of all."""
        spends = (spend for site in self.privacy.single_spends for spend in site.mechanisms)
        noises = [
            s.noise_stddev for s in spends if (s.name, s.purpose) == ("counts", Purpose.COUNTS)
        ]
        return Noised(self.head.counts, float(np.linalg.norm(noises)))

    @property
    def width(self) -> int:
        return self.head.width

    @functools.cached_property
    def extractor(self) -> Extractor:
        return Extractor(None, self.backbone, self.weights, self.descriptor)

    def extractor_for(self, source: Source, backbone: Choice | None = None) -> Extractor:
        """What brings `source` to this model's features, or else an error. If a `backbone` is
        named, the model must have been trained with it."""
        identity = self.backbone
        trained_on = identity.name if identity else "a user's own features"
        if backbone is not None and not (identity and is_same_backbone(identity, backbone)):
            raise InputError(f"the model is from another backbone: {trained_on}, not {backbone}")
        if identity and isinstance(source, FeatureTable) and source.origin:
            ours, theirs = self.preparation, source.preparation
            if ours.framing != theirs.framing or ours.window not in (None, theirs.window):
                raise InputError(
                    f"these features' images were prepared otherwise ({theirs}) than the model's "
                    f"({ours}); give the images, or repeat the model's flags in `vpntk features`"
                )
        if (width := self.extractor.width(source)) != self.width:
            raise InputError(
                f"the model is from another backbone: it takes {self.width} features "
                f"({trained_on}), and these are {width} wide"
            )
        self.extractor.keep(source)
        return self.extractor

    def _features(self, images: Any) -> np.ndarray:
        source = open_source((np.asarray(images), None), preparation=self.preparation)
        return self.extractor_for(source).readable(source)[1]


def encode_classifier(classifier: Classifier) -> bytes:
    point = classifier.operating_point
    header = {
        "classes": classifier.classes,
        "backbone": classifier.backbone and dataclasses.asdict(classifier.backbone),
        "descriptor": classifier.descriptor,
        "remedies": dataclasses.asdict(classifier.remedies),
        "public_pca": classifier.public_pca,
        "operating_point": point and dataclasses.asdict(point),
        "preparation": classifier.preparation.to_json(),
        "privacy": classifier.privacy.to_json(),
    }
    return storage.encode("classifier", header, classifier.head.to_arrays())


def load_classifier(path: storage.PathLike) -> Classifier:
    header, arrays, _ = storage.load(path, "classifier")
    head, remedies = Head.from_arrays(arrays), Remedies(**header["remedies"])
    require_choice("descriptor", descriptor := header.get("descriptor", PLAIN), (PLAIN, MOMENTS))
    if point := header.get("operating_point"):
        ranges = {name: tuple(point[name]) for name in ("sensitivity", "specificity")}
        point = OperatingPoint(**point | ranges)
    return Classifier(
        head=head._replace(balanced=head.balanced or bool(remedies.reweight)),
        classes=tuple(header["classes"]),
        backbone=header["backbone"] and BackboneIdentity(**header["backbone"]),
        descriptor=descriptor,
        remedies=remedies,
        public_pca=header["public_pca"],
        operating_point=point,
        preparation=Preparation.from_json(header.get("preparation")),
        privacy=PrivacyReport.from_json(header["privacy"]),
    )
