"""Chooses the pretrained network that judges samples: one that their run never used."""

import logging
import re
from collections.abc import Collection, Sequence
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

# In order of preference; runs use ResNet18 and ViT-S by default. DINOv2 was trained like neither,
# and learns more than ResNet50 from a second of fine-tuning.
TO_FINE_TUNE = ("dinov2_small", "resnet50", "vit_b16")
TO_PROBE = ("resnet50", "dinov2_small", "vit_b16")

_INPUT_SIZES = {"resnet18": 64, "resnet50": 64, "dinov2_small": 84, "vit_b16": 128}  # The least.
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
    choices: Sequence[str], used: Collection[str], backbone: str | None, weights: PathLike | None
) -> Judge | None:
    """None if the default cannot be had, since the other scores need no download."""
    judge = Judge(backbone or first_unused(choices, used), weights)
    if _is_among(stored_name(judge.backbone), used):
        _log.warning("The run used %s, so its scores will flatter the samples", judge.backbone)
    try:
        if typed_folder(judge.backbone) is None:
            origin_of(judge.backbone, weights).file(WEIGHTS)
    except NotDownloaded as error:
        if backbone:
            raise
        _log.warning("The scores by %s are left out: %s", judge.backbone, error)
        return None
    return judge


def first_unused(choices: Sequence[str], used: Collection[str]) -> str:
    return next((name for name in choices if not _is_among(name, used)), choices[0])


def _is_among(name: str, used: Collection[str]) -> bool:
    """Also under its hub name, or with other weights: resnet50 is among microsoft/resnet-50."""
    spellings = [name, BACKBONES[name].repository] if name in BACKBONES else [name]
    return any(_letters(own) in _letters(other) for own in spellings for other in used)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
