"""The backbones that have a short name. Stored files assume these architectures."""

import dataclasses

from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.models.backbones.configs import TIMM_MODELS, Architecture, architecture_of

_IMAGENET_TERMS = "whose images are offered for non-commercial research and education"


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuiltIn:
    repository: str
    revision: str
    architecture: Architecture
    telltale: str  # The end of a tensor's name that tells its file from another family's.
    trained_on: str


BACKBONES = {
    "resnet18": BuiltIn(
        repository="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        architecture=TIMM_MODELS["resnet18"],
        telltale="layer1.0.conv2.weight",
        trained_on=f"ImageNet-1k, {_IMAGENET_TERMS}",
    ),
    "resnet50": BuiltIn(
        repository="timm/resnet50.a1_in1k",
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        architecture=TIMM_MODELS["resnet50"],
        telltale="layer1.0.conv3.weight",
        trained_on=f"ImageNet-1k, {_IMAGENET_TERMS}",
    ),
    "convnext_tiny": BuiltIn(
        repository="timm/convnext_tiny.fb_in22k",
        revision="342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        architecture=TIMM_MODELS["convnext_tiny"],
        telltale="conv_dw.weight",
        trained_on=f"ImageNet-22k, {_IMAGENET_TERMS}",
    ),
    "vit_s16": BuiltIn(
        repository="timm/vit_small_patch16_224.augreg_in21k",
        revision="e92009a28e352478c6e975418e05faa03b337559",
        architecture=TIMM_MODELS["vit_small_patch16_224"],
        telltale="attn.qkv.weight",
        trained_on=f"ImageNet-21k, {_IMAGENET_TERMS}",
    ),
    "vit_b16": BuiltIn(
        repository="google/vit-base-patch16-224",
        revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        architecture=architecture_of({"model_type": "vit"}),
        telltale="layernorm_before.weight",
        trained_on=f"ImageNet-21k and ImageNet-1k, {_IMAGENET_TERMS}",
    ),
    "dinov2_small": BuiltIn(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        architecture=architecture_of(
            {
                "model_type": "dinov2",
                "hidden_size": 384,
                "num_attention_heads": 6,
                "image_size": 518,
            }
        ),
        telltale="layer_scale1.lambda1",
        trained_on="LVD-142M, unpublished images from the web and from research data sets",
    ),
}


def terms_of(identity: BackboneIdentity) -> str:
    """What a dossier says of a backbone's licence and training data."""
    if identity.name not in BACKBONES:
        return (
            "Chosen by the user; its publisher's terms apply. The guarantee treats its weights as "
            "public, and does not cover the images that it was trained on."
        )
    entry = BACKBONES[identity.name]
    return f"{entry.repository}: weights under Apache-2.0. Trained on {entry.trained_on}."
