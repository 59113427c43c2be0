"""The one look at the sensitive images that synthesis takes."""

import dataclasses
import os
from typing import Any

from vpntk_jax.boundary.release import Loaded, keep_pixels, noised_release
from vpntk_jax.core.accountant import Accountant
from vpntk_jax.core.dataset import Dataset
from vpntk_jax.data.base import ImageSource
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.embedding.ntk import NTK_METHODS
from vpntk_jax.embedding.own_network import NetworkSpec
from vpntk_jax.embedding.settings import EmbeddingSettings, checked_values, embedding_settings
from vpntk_jax.errors import InputError, require_choice
from vpntk_jax.files.release import Release
from vpntk_jax.models.backbones.loading import load_backbone, nearest_input_size
from vpntk_jax.models.generators.loading import default_generator, load_generator
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.presets.quality import QUALITIES
from vpntk_jax.synthesis.prompts.mapping import public_samples


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReleaseConfig:
    """All of it is published.

    Attributes:
      size: the side of the synthetic images: 32, 64, 128 or 256.
      channels: 3 for colour, 1 for grey.
      quality: "fast", "standard" or "best".
      method: "default"; "paper" for VP-NTK as published; or the baselines "dp_ntk" and "dp_merf".
      seed: draws the random network. It never reaches the privacy noise.
      ntk: "fast", or "autodiff" for `vmap(grad)`; both give the same sums.
      structure: whether to release the images' shared layout; by default a noised survey decides.
    """

    size: int = 32
    channels: int = 3
    quality: str = "fast"
    method: str = "default"
    seed: int = 0
    ntk: str | None = None
    structure: bool | None = None

    def __post_init__(self) -> None:
        embedding_settings(self.quality, self.method, self.size, self.channels, self.seed)
        if self.ntk is not None:
            require_choice("ntk", self.ntk, NTK_METHODS)

    @property
    def embedding(self) -> EmbeddingSettings:
        return embedding_settings(self.quality, self.method, self.size, self.channels, self.seed)


def make_release(
    data: Dataset,
    accountant: Accountant,
    config: ReleaseConfig | None = None,
    *,
    backbone: Any = "resnet18",
    weights: PathLike | None = None,
    network: NetworkSpec | None = None,
) -> Release:
    """Spends the accountant's budget on noised mean embeddings, which any number of fits may use.

    Args:
      data: labelled or unlabelled images.
      accountant: the budget.
      config: the size, the method and the quality.
      backbone: a built-in name, a hub name, a folder, or a frozen Flax module. It must be public,
        and treat each image alone, which the row check tests.
      weights: a folder with the backbone's files, in place of the hub.
      network: the random network whose gradients are the embedding, in place of the method's: a
        Linen module, or a function from a view's width and `rngs` to an NNX module.
    """
    config = config or ReleaseConfig()
    settings, method = config.embedding, METHODS[config.method]
    preset, labeller = QUALITIES[config.quality], None
    viewer, _ = release_backbone(data, config, backbone, weights, network)
    if len(data.classes) + data.multi_label > 1 and not method.single_query:
        name = preset.labeller_backbone or backbone
        labeller = _loaded(name, preset.labeller_size(config.size), weights)
    generator = load_generator(default_generator(config.size), config.size)
    keep_pixels(data.examples, settings)
    with accountant.spending(data, "release", method.neighbours) as account:
        release = noised_release(
            data.examples,
            account,
            settings=settings,
            backbone=viewer,
            labeller_backbone=labeller,
            public_pixels=public_samples(generator, config.channels),
            ntk=config.ntk or method.ntk,
            structure=config.structure,
            network=network,
        )
    is_module = not isinstance(backbone, str | os.PathLike)
    return dataclasses.replace(release, weights=backbone if is_module else weights)


def release_backbone(
    data: Dataset,
    config: ReleaseConfig,
    backbone: Any,
    weights: PathLike | None,
    network: NetworkSpec | None = None,
) -> tuple[Loaded, int]:
    """The backbone of the views, and how many noised values the release will hold."""
    if not isinstance(data.examples.source, ImageSource):
        raise InputError("a release needs images, and these are features")
    viewer = _loaded(backbone, QUALITIES[config.quality].backbone_input(config.size), weights)
    groups = len(data.classes) + data.multi_label
    return viewer, checked_values(config.embedding, viewer.model, groups, network)


def _loaded(backbone: Any, wanted_size: int, weights: PathLike | None) -> Loaded:
    size = nearest_input_size(backbone, wanted_size, weights)
    return Loaded(*load_backbone(backbone, size, weights))
