"""Tiny models of each family. Run with transformers installed, it rebuilds families.npz."""

import json
import pathlib
import tempfile

import numpy as np
import safetensors.numpy

from vpntk_jax.models.backbones.checkpoint import RandomCheckpoint
from vpntk_jax.models.backbones.configs import architecture_of

REFERENCE = pathlib.Path(__file__).with_name("families.npz")

_TRANSFORMER = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2}
_RESNET = {"model_type": "resnet", "embedding_size": 8}
_SCALING = {"image_mean": [0.7, 0.5, 0.6], "image_std": [0.2, 0.3, 0.1]}
# Each one's config and preprocessor config.
MODELS = {
    "pathology_vit": (
        {"model_type": "vit", "intermediate_size": 40, "image_size": 32, "patch_size": 8}
        | _TRANSFORMER,
        {"size": {"height": 32, "width": 32}} | _SCALING,
    ),
    "grey_vit": (
        {"model_type": "vit", "intermediate_size": 8, "image_size": 16, "patch_size": 4}
        | {"num_channels": 1, "qkv_bias": False, "hidden_act": "gelu_new", "layer_norm_eps": 0.01}
        | _TRANSFORMER
        | {"num_hidden_layers": 1},
        {"size": 16, "do_normalize": False, "rescale_factor": 0.01},
    ),
    "radiology_dinov2": (
        {"model_type": "dinov2", "image_size": 70, "mlp_ratio": 2} | _TRANSFORMER,
        {"size": {"shortest_edge": 42}, "crop_size": {"height": 42, "width": 42}} | _SCALING,
    ),
    "gated_dinov2": (
        {"model_type": "dinov2", "image_size": 28, "use_swiglu_ffn": True} | _TRANSFORMER,
        {"size": {"shortest_edge": 28}} | _SCALING,
    ),
    "basic_resnet": (
        {"layer_type": "basic", "depths": [1, 2], "hidden_sizes": [8, 8]} | _RESNET,
        {"size": 37} | _SCALING,
    ),
    "bottleneck_resnet": (
        {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 16, 16, 32]}
        | {"downsample_in_first_stage": True, "downsample_in_bottleneck": True}
        | _RESNET,
        {"size": {"shortest_edge": 64}} | _SCALING,
    ),
    "convnext": (
        {"model_type": "convnext", "depths": [1, 2, 1, 1], "hidden_sizes": [4, 8, 8, 12]},
        {"size": {"shortest_edge": 40}} | _SCALING,
    ),
    "grey_convnext": (
        {"model_type": "convnext", "depths": [1, 1], "hidden_sizes": [4, 8], "num_stages": 2}
        | {"num_channels": 1, "patch_size": 2, "layer_scale_init_value": 0.0}
        | {"layer_norm_eps": 0.1},
        {"size": 12, "image_mean": 0.4, "image_std": 0.2},
    ),
}


def write_model(folder, name):
    config, preprocessor = MODELS[name]
    architecture, checkpoint = architecture_of(config, preprocessor), RandomCheckpoint()
    architecture.build(checkpoint, architecture.usual_size)
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(checkpoint.tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return folder


def pixels_for(name):
    architecture = architecture_of(*MODELS[name])
    shape = (2, architecture.usual_size, architecture.usual_size, architecture.scaling.channels)
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def original_features(folder, name):
    import torch
    import transformers

    settings = MODELS[name][1]
    values = pixels_for(name) * settings.get("rescale_factor", 1 / 255)
    values = (values - settings.get("image_mean", 0)) / settings.get("image_std", 1)
    model = transformers.AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        output = model(torch.tensor(values).float().permute(0, 3, 1, 2))
    last = output.last_hidden_state
    return (output.pooler_output.flatten(1) if last.ndim == 4 else last[:, 0]).numpy()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        folders = {name: write_model(pathlib.Path(root, name), name) for name in MODELS}
        np.savez(REFERENCE, **{n: original_features(folder, n) for n, folder in folders.items()})
