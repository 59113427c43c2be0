"""Chooses the pretrained network that judges samples: one that their run never used."""

import logging
import re
from collections.abc import Collection
from typing import NamedTuple

from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.models.backbones.built_in import BACKBONES
from vpntk_jax.models.backbones.loading import load_backbone, nearest_input_size
from vpntk_jax.models.backbones.origins import (
    WEIGHTS,
    NotDownloaded,
    origin_of,
    stored_name,
    typed_folder,
)

# In order of preference, each with its least input. Runs use ResNet18 and ConvNeXt by default.
_INPUT_SIZES = {"resnet50": 64, "dinov2_small": 112, "vit_b16": 128, "resnet18": 64}
_OTHER_INPUT_SIZE, _LARGEST_INPUT_SIZE = 112, 224

_log = logging.getLogger(__name__)


class Judge(NamedTuple):
    backbone: str  # As it is typed.
    weights: PathLike | None

    def load(self, zoom: float) -> Extractor:
        """At `zoom` times its least input."""
        least = _INPUT_SIZES.get(self.backbone, _OTHER_INPUT_SIZE)
        wanted = min(round(least * max(zoom, 1)), _LARGEST_INPUT_SIZE)
        size = nearest_input_size(self.backbone, wanted, self.weights)
        return Extractor(*load_backbone(self.backbone, size, self.weights))


def judge_for(
    used: Collection[str], backbone: str | None, weights: PathLike | None
) -> Judge | None:
    """None if the default cannot be had, since the other scores need no download."""
    judge = Judge(backbone or first_unused(used), weights)
    if _is_among(stored_name(judge.backbone), used):
        _log.warning("The run used %s, so its scores will flatter the samples", judge.backbone)
    try:
        if typed_folder(judge.backbone) is None:
            origin_of(judge.backbone, weights).file(WEIGHTS)
    except NotDownloaded as error:
        if backbone:
            raise
        _log.warning("No fine-tuning, no probe and no distances: %s", error)
        return None
    return judge


def first_unused(used: Collection[str]) -> str:
    return next(name for name in _INPUT_SIZES if not _is_among(name, used))


def _is_among(name: str, used: Collection[str]) -> bool:
    """Also under its hub name, or with other weights: resnet50 is among microsoft/resnet-50."""
    spellings = [name, BACKBONES[name].repository] if name in BACKBONES else [name]
    return any(_letters(own) in _letters(other) for own in spellings for other in used)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
