"""The classifier and the release's labeller, from their data to their heads."""

from collections.abc import Iterable

import numpy as np

from vpntk_jax.boundary import overlap
from vpntk_jax.boundary.classifier.features import described, described_pixels
from vpntk_jax.boundary.classifier.training import Method, train_for_use, train_head
from vpntk_jax.boundary.examples import PrivateData
from vpntk_jax.classifier.descriptors import MOMENTS
from vpntk_jax.classifier.extractor import Extractor, Source
from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.labeller import Labeller
from vpntk_jax.classifier.operating_point import OperatingPoint, Target
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.runtime import devices


def noised_classifier(
    data: PrivateData,
    account: Account,
    extractor: Extractor,
    method: Method,
    target: Target | None,
    public: Source | None,
) -> tuple[Head, OperatingPoint | None]:
    """Spends the rest of the account. `public` is where the method's public features are from."""
    own = data.checked()
    rows, prior = described(own, extractor)
    if public is not None and method.public_features is not None:
        overlap.refuse_overlap(own.source, rows, public, method.public_features)
    classes = len(data.classes.names)
    return train_for_use(rows, classes, account, method._replace(prior=prior), target)


def noised_labeller(
    account: Account,
    backbone: Backbone,
    identity: BackboneIdentity,
    batches: Iterable[Rows],
    count: int,
    classes: int,
) -> tuple[Labeller, Rows]:
    """Spends all of the account on the first `count` rows of the batches.

    Also returns those rows, with their sensitive descriptors as "features" in place of "pixels".
    A person's images are bundled in the order in which they come, so it must depend on no others.
    """
    rows, prior = described_pixels(backbone, batches, count)
    head = train_head(rows, classes, account, Method(prior=prior))
    return Labeller(identity, head, MOMENTS), rows


def refuse_public_copies(
    data: PrivateData, extractor: Extractor, public: Source, features: np.ndarray
) -> None:
    """For sensitive data that is not trained on."""
    with devices.above_the_boundary():
        rows = described(data.checked(), extractor).rows
    overlap.refuse_overlap(data.source, rows, public, features)
