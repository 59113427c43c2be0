"""A trained classifier, and its file."""

import dataclasses

from vpntk_jax.classifier.head import Head, Remedies
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.disk import storage
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.privacy.report import Noised, PrivacyReport, Purpose


@dataclasses.dataclass(frozen=True, kw_only=True)
class Classifier:
    head: Head
    classes: tuple[str, ...]
    backbone: BackboneIdentity | None  # None for a user's own features.
    remedies: Remedies
    public_pca: bool
    privacy: PrivacyReport
    preparation: Preparation = dataclasses.field(default_factory=Preparation)

    @property
    def multi_label(self) -> bool:
        return self.head.multi_label

    @property
    def counts(self) -> Noised:
        spend = next(s for s in self.privacy.mechanisms if s.purpose == Purpose.COUNTS)
        return Noised(self.head.counts, spend.noise_stddev)

    @property
    def width(self) -> int:
        return len(self.head.preprocessing.centre)


def encode_classifier(classifier: Classifier) -> bytes:
    header = {
        "classes": classifier.classes,
        "backbone": classifier.backbone and dataclasses.asdict(classifier.backbone),
        "remedies": dataclasses.asdict(classifier.remedies),
        "public_pca": classifier.public_pca,
        "preparation": classifier.preparation.to_json(),
        "privacy": classifier.privacy.to_json(),
    }
    return storage.encode("classifier", header, classifier.head.to_arrays())


def load_classifier(path: storage.PathLike) -> Classifier:
    header, arrays, _ = storage.load(path, "classifier")
    return Classifier(
        head=Head.from_arrays(arrays),
        classes=tuple(header["classes"]),
        backbone=header["backbone"] and BackboneIdentity(**header["backbone"]),
        remedies=Remedies(**header["remedies"]),
        public_pca=header["public_pca"],
        preparation=Preparation.from_json(header.get("preparation")),
        privacy=PrivacyReport.from_json(header["privacy"]),
    )
