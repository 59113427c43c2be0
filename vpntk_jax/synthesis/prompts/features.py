"""The paper's synthesiser: one prompt a class, added to the features of unprompted images."""

import dataclasses
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.embedding.views import Views, pooled_features
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.presets.methods import POOLED_VIEW
from vpntk_jax.synthesis.matching import Look, Matching, matching
from vpntk_jax.synthesis.parameters import Parameters
from vpntk_jax.synthesis.prompts.images import Prompted, drawer_of, first_prompts
from vpntk_jax.synthesis.protocol import Gives, Order, Task
from vpntk_jax.synthesis.sampling import PIXELS_A_ROUND, Drawer

_FEATURES_A_CLASS, _MOST_FEATURES = 400, 20_000


class _Drawn(NamedTuple):
    """A `Trainable`. The prompts change no image, so the images' features are computed once."""

    features: Float[Array, "class image feature"]
    prompts: Parameters  # Those that drew them.

    def start(self, key: Array) -> Parameters:
        return Parameters({"feature": jnp.zeros_like(self.features[:, 0])}, {})

    def views(
        self, trained: Parameters, key: Array, classes: Int[Array, "class"], each: int, look: Look
    ) -> tuple[Views, Float[Array, ""]]:
        labels = classes.repeat(each)
        rows = jax.random.randint(key, labels.shape, 0, self.features.shape[1])
        pooled = self.features[labels, rows] + trained.latent["feature"][labels]
        return {POOLED_VIEW: pooled[:, None]}, jnp.zeros(())


@dataclasses.dataclass(frozen=True)
class FeaturePrompted(Prompted):
    gives: ClassVar[Gives] = "features"
    summary: ClassVar[str] = "Samples are a generator's features, with a prompt for each class."

    @staticmethod
    def kernel(task: Task) -> Matching:
        releases, start = task.releases, first_prompts(task)
        classes = len(releases.classes)
        labels = np.arange(classes).repeat(min(_FEATURES_A_CLASS, _MOST_FEATURES // classes))
        drawer = drawer_of(task.source, start, releases.settings.channels)
        features = _features(drawer, releases.embedders.backbone, labels, task.settings.seed)
        features = features.reshape(classes, -1, features.shape[1])
        return matching(task, _Drawn(jnp.asarray(features), start))

    def sample(self, order: Order) -> Iterator[Sample]:
        assert order.fitted.backbone is not None  # Every file with feature prompts records it.
        backbone = reload_backbone(order.fitted.backbone, order.weights)
        labels = np.arange(len(order.wanted)).repeat(order.wanted)
        drawer = drawer_of(order.source, self.prompts, order.fitted.channels)
        features = _features(drawer, backbone, labels, order.seed)
        features += np.asarray(self.prompts.latent["feature"])[labels]
        certain = np.eye(len(order.wanted))
        return map(Sample, labels.tolist(), features, (certain[label] for label in labels))


def _features(
    drawer: Drawer, backbone: Backbone, labels: np.ndarray, seed: int
) -> Float[np.ndarray, "image feature"]:
    parts = np.array_split(labels, -(-len(labels) * drawer.size**2 // PIXELS_A_ROUND))
    drawn = map(drawer.pixels, parts, jax.random.split(jax.random.key(seed), len(parts)))
    return np.concatenate([pooled_features(backbone, pixels) for pixels in drawn])
