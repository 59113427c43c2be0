"""From a model's config.json and preprocessor_config.json to its architecture."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vpntk_jax.errors import InputError, require_choice, require_integer, require_positive
from vpntk_jax.models.backbones import convnext, resnet, vit
from vpntk_jax.models.backbones.base import IMAGENET, SIGNED, Scaling

Architecture = convnext.Architecture | resnet.Architecture | vit.Architecture
Config = Mapping[str, Any]

_BASIC, _BOTTLENECK = (64, 128, 256, 512), (256, 512, 1024, 2048)
_DEEP = (3, 3, 27, 3)
TIMM_MODELS: dict[str, Architecture] = {
    "resnet18": resnet.Architecture(depths=(2, 2, 2, 2), widths=_BASIC),
    "resnet34": resnet.Architecture(depths=(3, 4, 6, 3), widths=_BASIC),
    "resnet50": resnet.Architecture(depths=(3, 4, 6, 3), widths=_BOTTLENECK, bottleneck=4),
    "resnet101": resnet.Architecture(depths=(3, 4, 23, 3), widths=_BOTTLENECK, bottleneck=4),
    "resnet152": resnet.Architecture(depths=(3, 8, 36, 3), widths=_BOTTLENECK, bottleneck=4),
    "wide_resnet50_2": resnet.Architecture(depths=(3, 4, 6, 3), widths=_BOTTLENECK, bottleneck=2),
    "wide_resnet101_2": resnet.Architecture(depths=(3, 4, 23, 3), widths=_BOTTLENECK, bottleneck=2),
    "convnext_tiny": convnext.Architecture(depths=(3, 3, 9, 3), widths=(96, 192, 384, 768)),
    "convnext_small": convnext.Architecture(depths=_DEEP, widths=(96, 192, 384, 768)),
    "convnext_base": convnext.Architecture(depths=_DEEP, widths=(128, 256, 512, 1024)),
    "convnext_large": convnext.Architecture(depths=_DEEP, widths=(192, 384, 768, 1536)),
    "convnext_xlarge": convnext.Architecture(depths=_DEEP, widths=(256, 512, 1024, 2048)),
}
TIMM_MODELS |= {
    f"vit_{name}_patch16_224": vit.Architecture(
        layout=vit.TIMM,
        depth=12,
        width=width,
        heads=width // 64,
        hidden=4 * width,
        patch=16,
        trained_grid=14,
        norm_epsilon=1e-6,
        scaling=SIGNED,
    )
    for name, width in (("tiny", 192), ("small", 384), ("base", 768))
}
_MOST_BLOCKS, _MOST_WIDTH = 64, 16_384


def is_timm(config: Config) -> bool:
    """Such a config holds its own preprocessing."""
    return "architecture" in config


def architecture_of(config: Config, preprocessor: Config | None = None) -> Architecture:
    """A setting that is left out has its library's default. Without `preprocessor`, the
    preprocessing is that of the family's first model."""
    if is_timm(config):
        return _timm(config)
    require_choice("model_type", config.get("model_type"), _FAMILIES)
    architecture = _FAMILIES[config["model_type"]](config)
    channels, usual = config.get("num_channels", 3), architecture.scaling
    require_choice("num_channels", channels, (1, 3))
    if preprocessor is None:
        preprocessor = {"image_mean": usual.mean[:channels], "image_std": usual.stddev[:channels]}
    mean, stddev = (
        preprocessor.get("image_mean", usual.mean),
        preprocessor.get("image_std", usual.stddev),
    )
    if not preprocessor.get("do_normalize", True):
        mean, stddev = 0, 1
    rescaled = preprocessor.get("do_rescale", True)
    white = 255 * (preprocessor.get("rescale_factor", 1 / 255) if rescaled else 1)
    size = preprocessor.get("do_center_crop", True) and preprocessor.get("crop_size")
    size = size or preprocessor.get("size") or architecture.usual_size
    return dataclasses.replace(
        architecture,
        scaling=_scaling(mean, stddev, channels, white),
        usual_size=_side(
            size.get("shortest_edge") or size["height"] if isinstance(size, dict) else size
        ),
    )


def _timm(config: Config) -> Architecture:
    require_choice("timm's architecture", config["architecture"], TIMM_MODELS)
    own = config.get("pretrained_cfg", config)
    # Such as output_stride, which changes the model and none of its tensors' shapes.
    if unknown := set(config.get("model_args") or ()) - {"in_chans", "num_classes"}:
        raise InputError(f"model_args are not supported: {', '.join(sorted(unknown))}")
    architecture = TIMM_MODELS[config["architecture"]]
    pool = "token" if isinstance(architecture, vit.Architecture) else "avg"
    require_choice("global_pool", config.get("global_pool", pool), (pool,))
    channels, *size = own.get("input_size", (3, 224, 224))
    channels = (config.get("model_args") or {}).get("in_chans", channels)
    require_choice("the number of channels", channels, (1, 3))
    scaling = _scaling(own.get("mean", IMAGENET.mean), own.get("std", IMAGENET.stddev), channels)
    return dataclasses.replace(architecture, scaling=scaling, usual_size=_side(size[0]))


def _resnet(config: Config) -> resnet.Architecture:
    kind = config.get("layer_type", "bottleneck")
    require_choice("layer_type", kind, ("basic", "bottleneck"))
    require_choice("hidden_act", config.get("hidden_act", "relu"), ("relu",))
    depths, widths = _stages(config, TIMM_MODELS["resnet50"])
    return resnet.Architecture(
        depths=depths,
        widths=widths,
        bottleneck=4 if kind == "bottleneck" else None,
        stem_width=_whole(config, "embedding_size", 64),
        first_stride=2 if config.get("downsample_in_first_stage") else 1,
        stride_before_bottleneck=bool(config.get("downsample_in_bottleneck")),
        layout=resnet.TRANSFORMERS,
    )


def _convnext(config: Config) -> convnext.Architecture:
    require_choice("hidden_act", config.get("hidden_act", "gelu"), ("gelu",))
    depths, widths = _stages(config, TIMM_MODELS["convnext_tiny"])
    return convnext.Architecture(
        depths=depths,
        widths=widths,
        patch=_side(config.get("patch_size", 4)),
        layer_scale=config.get("layer_scale_init_value", 1e-6) > 0,
        last_norm_epsilon=float(config.get("layer_norm_eps", 1e-12)),
        layout=convnext.TRANSFORMERS,
    )


def _stages(config: Config, usual: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Their depths and their widths."""
    depths, widths = config.get("depths", usual.depths), config.get("hidden_sizes", usual.widths)
    require_integer("the number of stages", len(depths), 1, 8)
    for depth, width in zip(depths, widths, strict=True):
        require_integer("each of depths", depth, 1, _MOST_BLOCKS)
        require_integer("each of hidden_sizes", width, 4, _MOST_WIDTH)
    return tuple(depths), tuple(widths)


def _transformer(config: Config) -> vit.Architecture:
    dino, activation = config["model_type"] == "dinov2", config.get("hidden_act", "gelu")
    require_choice("hidden_act", activation, vit.ACTIVATIONS)
    width, heads = _whole(config, "hidden_size", 768), _whole(config, "num_attention_heads", 12)
    if width % heads:
        raise InputError(f"hidden_size {width} is no multiple of num_attention_heads {heads}")
    if dino:
        hidden = int(width * config.get("mlp_ratio", 4))
    else:
        hidden = _whole(config, "intermediate_size", 3072)
    gated = dino and bool(config.get("use_swiglu_ffn"))
    patch = _side(config.get("patch_size", 14 if dino else 16))
    trained_size = _side(config.get("image_size", 224))
    if trained_size < patch:
        raise InputError(f"image_size {trained_size} is smaller than a patch")
    return vit.Architecture(
        layout=vit.DINOV2 if dino else vit.VIT,
        depth=_whole(config, "num_hidden_layers", 12, _MOST_BLOCKS),
        width=width,
        heads=heads,
        hidden=(int(hidden * 2 / 3) + 7) // 8 * 8 if gated else hidden,
        patch=patch,
        trained_grid=trained_size // patch,
        norm_epsilon=float(config.get("layer_norm_eps", 1e-6 if dino else 1e-12)),
        scaling=IMAGENET if dino else SIGNED,
        activation=activation,
        gated=gated,
        attention_bias=bool(config.get("qkv_bias", True)),
        usual_size=min(trained_size, 224) if dino else trained_size,
    )


_FAMILIES: dict[str, Callable[[Config], Architecture]] = {
    "resnet": _resnet,
    "convnext": _convnext,
    "vit": _transformer,
    "dinov2": _transformer,
}


def _scaling(mean: Any, stddev: Any, channels: int, white: float = 1) -> Scaling:
    """`white` is what the model's own preprocessing makes of 255, before the mean is taken off."""
    require_positive("rescale_factor", white)
    means, stddevs = (
        np.broadcast_to(np.ravel(x)[:channels], channels) / white for x in (mean, stddev)
    )
    require_positive("the standard deviation", stddevs.min())
    return Scaling(tuple(means.tolist()), tuple(stddevs.tolist()))


def _whole(config: Config, key: str, default: int, most: int = _MOST_WIDTH) -> int:
    require_integer(key, value := config.get(key, default), 1, most)
    return value


def _side(size: Any) -> int:
    """Of a square, given as one number or as two."""
    side, *others = np.ravel(size).tolist()
    if others not in ([], [side]):
        raise InputError(f"images and patches must be square, not {size}")
    require_integer("a side in pixels", side, 1, _MOST_WIDTH)
    return side
