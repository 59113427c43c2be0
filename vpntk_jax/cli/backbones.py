"""Flags that choose a backbone, and the commands that hand one's work on."""

from vpntk_jax.cli.base import TEXT, WHOLE, Command, Flag
from vpntk_jax.cli.reading import READING

FLAGS: dict[str, Flag] = {
    "backbone": (
        TEXT,
        "vit_s16, vit_b16, dinov2_small, convnext_tiny, resnet18, resnet50, or the hub name or "
        "folder of any ConvNeXt, ResNet, ViT or DINOv2.",
    ),
    "input_size": (
        WHOLE,
        "The backbone's input in pixels (default: by --quality, or its own); smaller is faster.",
    ),
    "weights": (TEXT, "A folder with the backbone's files, in place of the hub or its old folder."),
}
EXTRACTING = ("backbone", "input_size", "weights")

COMMANDS: dict[str, Command] = {
    "features": Command(
        "Save images' features, so that train and predict take seconds. The file is sensitive.",
        ("data", "out"),
        ("quality", *EXTRACTING, "classes", "person_column", "person_pattern", "unit", *READING),
        own_flags={
            "out": (TEXT, "The .npz file to write."),
            "quality": (TEXT, "fast (default) or best, as for train."),
        },
    ),
    "export": Command(
        "Write a classifier, with its backbone, as one ONNX file. Spends nothing.",
        ("model", "out"),
        ("weights",),
        own_flags={"out": (TEXT, "The .onnx file to write.")},
    ),
}
