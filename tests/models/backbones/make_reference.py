"""Rebuilds reference.npz from the original models. Needs torch, timm and transformers."""

import pathlib

import numpy as np

CASES = [
    ("resnet18", 32),
    ("resnet18", 70),
    ("resnet50", 64),
    ("convnext_tiny", 72),
    ("vit_s16", 224),
    ("vit_b16", 224),
    ("vit_b16", 96),
    ("dinov2_small", 112),
]
REFERENCE = pathlib.Path(__file__).with_name("reference.npz")


def pattern(size):
    """One image in [−1, 1], with no symmetry that could hide a transposed kernel."""
    y, x, channel = np.meshgrid(*[np.linspace(0, 1, n) for n in (size, size, 3)], indexing="ij")
    return np.sin(19 * x * x + 7 * y + 2 * channel + 11 * x * y * channel)[None].astype(np.float32)


def original_outputs(name, size):
    import timm
    import torch
    import transformers

    pixels = torch.from_numpy((pattern(size) + 1) / 2)
    mean, stddev = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    if name.startswith("vit"):
        mean = stddev = [0.5] * 3
    pixels = ((pixels - torch.tensor(mean)) / torch.tensor(stddev)).permute(0, 3, 1, 2)
    with torch.no_grad():
        if name.startswith("resnet"):
            model = timm.create_model(f"{name}.a1_in1k", pretrained=True, features_only=True)
            stages = [maps.permute(0, 2, 3, 1) for maps in model.eval()(pixels)[1:]]
            features = stages[-1].mean((1, 2))
        elif name == "convnext_tiny":
            model = timm.create_model("convnext_tiny.fb_in22k", pretrained=True).eval()
            last, stages = model.forward_intermediates(pixels)
            stages = [maps.permute(0, 2, 3, 1) for maps in stages]
            features = model.forward_head(last, pre_logits=True)
        elif name == "vit_s16":
            model = timm.create_model("vit_small_patch16_224.augreg_in21k", pretrained=True).eval()
            last, stages = model.forward_intermediates(
                pixels, [2, 5, 8, 11], norm=True, output_fmt="NLC"
            )
            features = last[:, 0]
        else:
            vit = name == "vit_b16"
            repository = "google/vit-base-patch16-224" if vit else "facebook/dinov2-small"
            model = transformers.AutoModel.from_pretrained(repository).eval()
            extra = {"interpolate_pos_encoding": True} if vit else {}
            output = model(pixels, output_hidden_states=True, **extra)
            stages = [model.layernorm(tokens[:, 1:]) for tokens in output.hidden_states[3::3]]
            features = output.last_hidden_state[:, 0]
    return summary([maps.numpy() for maps in stages], features.numpy())


def summary(stages, features):
    """The features, and 256 values spread over each stage."""
    flat = [np.ravel(maps) for maps in stages]
    picked = [values[np.linspace(0, len(values) - 1, 256).astype(int)] for values in flat]
    return np.concatenate([*picked, np.ravel(features)])


if __name__ == "__main__":
    np.savez(REFERENCE, **{f"{name}@{size}": original_outputs(name, size) for name, size in CASES})
