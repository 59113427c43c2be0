"""The one look at the sensitive images that synthesis takes."""

import dataclasses
import os
from typing import Any

import numpy as np

from vpntk_jax.boundary import release as boundary
from vpntk_jax.boundary.release import Loaded
from vpntk_jax.core.accountant import Accountant
from vpntk_jax.core.dataset import Dataset
from vpntk_jax.data.base import ImageSource
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.embedding.leaves import dead_leaves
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

_USUAL_BACKBONE = "resnet18"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReleaseConfig:
    """All of it is published.

    Attributes:
      size: the side of the synthetic images: 32, 64, 128 or 256. By default a noised look at the
        images' own sizes decides, up to 128, or 64 for prompts; the paper's method and the
        baselines take 32.
      channels: 3 for colour, 1 for grey. By default a noised look decides; those methods take 3.
      quality: "fast", "standard" or "best".
      method: "default"; "paper" for VP-NTK as published; or the baselines "dp_ntk" and "dp_merf".
      seed: draws the random network. It never reaches the privacy noise.
      ntk: "fast", or "autodiff" for `vmap(grad)`; both give the same sums.
      structure: whether to release the images' shared layout; by default a noised survey decides.
      codes: whether to release codes for a painter; by default likewise, for cells, tissue
        and scans in several planes.
    """

    size: int | None = None
    channels: int | None = None
    quality: str = "fast"
    method: str = "default"
    seed: int = 0
    ntk: str | None = None
    structure: bool | None = None
    codes: bool | None = None

    def __post_init__(self) -> None:
        if METHODS[self.embedding.method].single_query and (self.structure or self.codes):
            raise InputError(f"a {self.method} release has no structure and no codes")
        if self.ntk is not None:
            require_choice("ntk", self.ntk, NTK_METHODS)

    @property
    def embedding(self) -> EmbeddingSettings:
        """At 32 px and in colour, as far as those are left open."""
        size = 32 if self.size is None else self.size
        channels = 3 if self.channels is None else self.channels
        return embedding_settings(self.quality, self.method, size, channels, self.seed)

    def settled(self, size: int, channels: int) -> "ReleaseConfig":
        """With these for what is left open."""
        return dataclasses.replace(self, size=self.size or size, channels=self.channels or channels)


def make_release(
    data: Dataset,
    accountant: Accountant,
    config: ReleaseConfig | None = None,
    *,
    backbone: Any = _USUAL_BACKBONE,
    weights: PathLike | None = None,
    network: NetworkSpec | None = None,
) -> Release:
    """Spends the accountant's budget on noised mean embeddings, which any number of fits may use.

    Args:
      data: labelled or unlabelled images.
      accountant: the budget.
      config: the size, the method and the quality.
      backbone: a built-in name, a hub name, a folder, or a frozen Flax module. It must be public,
        and treat each image alone, which the row check tests. With the usual one, the labeller has
        a stronger backbone of its own; any other serves both.
      weights: a folder with the backbones' files, in place of the hub.
      network: the random network whose gradients are the embedding, in place of the method's: a
        Linen module, or a function from a view's width and `rngs` to an NNX module.
    """
    config = config or ReleaseConfig()
    method, usual = METHODS[config.method], config.embedding
    # What can be refused is refused before the images are read.
    release_backbone(data, config, backbone, weights, network)
    describer = _describer(config, backbone, weights)
    boundary.keep_pixels(data.examples, config.size, config.channels)
    with accountant.spending(data, "release", method.neighbours) as account:
        own = data.examples.checked()
        if method.single_query:
            surveyed = boundary.single_look(data.examples, own, account, usual.size, usual.channels)
        else:
            wishes = boundary.Wishes(config.size, config.channels, config.structure, config.codes)
            surveyed = boundary.first_looks(own, account, wishes)
        config = config.settled(surveyed.size, surveyed.channels)
        preset = QUALITIES[config.quality]
        side = preset.backbone_input(surveyed.size, surveyed.painted, surveyed.laid_out)
        release = boundary.noised_release(
            data.examples,
            own,
            account,
            surveyed,
            settings=config.embedding,
            backbone=release_backbone(data, config, backbone, weights, network, side)[0],
            describer=describer,
            public_pixels=_public_pixels(config.embedding),
            ntk=config.ntk or method.ntk,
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
    side: int | None = None,
) -> tuple[Loaded, int]:
    """The backbone of the views, and how many noised values the release will hold. `side` is that
    of its input, once the survey has settled it."""
    if not isinstance(data.examples.source, ImageSource):
        raise InputError("a release needs images, and these are features")
    side = side or QUALITIES[config.quality].backbone_input(config.embedding.size)
    viewer = _loaded(backbone, side, weights)
    groups = len(data.classes) + data.multi_label
    return viewer, checked_values(config.embedding, viewer.model, groups, network)


def _describer(config: ReleaseConfig, backbone: Any, weights: PathLike | None) -> Loaded | None:
    if METHODS[config.method].single_query:
        return None
    preset, is_usual = QUALITIES[config.quality], backbone in (_USUAL_BACKBONE,)
    return _loaded(
        preset.labeller_backbone if is_usual else backbone, preset.labeller_size, weights
    )


def _public_pixels(settings: EmbeddingSettings) -> np.ndarray:
    """A method that pays for no scales needs a prior that is like photographs. It is fitted through
    a generator anyway, and no other release depends on one."""
    if not METHODS[settings.method].single_query:
        return dead_leaves(settings.size, settings.channels)
    generator = load_generator(default_generator(settings.size), settings.size)
    return public_samples(generator, settings.channels)


def _loaded(backbone: Any, wanted_size: int, weights: PathLike | None) -> Loaded:
    size = nearest_input_size(backbone, wanted_size, weights)
    return Loaded(*load_backbone(backbone, size, weights))
