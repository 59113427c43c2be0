"""Every flag, defined once. Each is the library's argument of the same name."""

from collections.abc import Callable, Iterable
from typing import Any

from absl import flags


class _RangeParser(flags.ArgumentParser):
    def parse(self, argument: str) -> tuple[float, ...]:
        return tuple(map(float, argument.split(",")))


def _define_range(name: str, default: None, text: str, flag_values: flags.FlagValues) -> None:
    flags.DEFINE(_RangeParser(), name, default, text, flag_values)


_TEXT, _NUMBER, _WHOLE = flags.DEFINE_string, flags.DEFINE_float, flags.DEFINE_integer
_SWITCH = flags.DEFINE_boolean

_FLAGS: dict[str, tuple[Callable[..., Any], str]] = {
    "backbone": (
        _TEXT,
        "resnet18 (the default for synthesis), dinov2_small (the default for classifiers), "
        "resnet50 or vit_b16.",
    ),
    "centre": (_SWITCH, "Subtract the features' noised mean (default); --nocentre does not."),
    "channels": (_WHOLE, "3 for colour (default), 1 for grey."),
    "classes": (
        flags.DEFINE_list,
        "The public list of classes, with commas. Without it, the data's labels are published "
        "without noise.",
    ),
    "count": (_WHOLE, "Images to sample in all (default: 10,000 for fast, 50,000 for standard)."),
    "data": (
        _TEXT,
        "A folder of class folders, an .npz file with images and labels, or digits. Classifiers "
        "also take an .npz file with features.",
    ),
    "delta": (_NUMBER, "The chance that the guarantee fails (default 1e-5)."),
    "epsilon": (_NUMBER, "The privacy budget; smaller is more private."),
    "examples": (_WHOLE, "The size of the private data to forecast for (default: as --data)."),
    "input_size": (
        _WHOLE,
        "The backbone's input in pixels (default 224); smaller is faster.",
    ),
    "model": (_TEXT, "The folder that `train` wrote, or its classifier.safetensors."),
    "ntk": (_TEXT, "fast (default), or autodiff for vmap(grad). Both give the same embedding."),
    "out": (_TEXT, "The folder to write; a .json file for evaluate, a .csv file for predict."),
    "pca": (_WHOLE, "Keep this many components, fitted on --public_data or else privately."),
    "public_data": (_TEXT, "Public images or features for the PCA (default: 64 components)."),
    "quality": (_TEXT, "fast (default; minutes on a CPU) or standard (for a GPU)."),
    "real": (_TEXT, "Real test images: a folder, an .npz file, or digits:test."),
    "release": (_TEXT, "The folder that `release` wrote, or its release.safetensors."),
    "reweight": (_SWITCH, "Weight classes equally, by their noised counts."),
    "rho": (_NUMBER, "The privacy budget in zCDP, in place of --epsilon."),
    "run": (_TEXT, "The folder that `fit` wrote, or its prompts.safetensors."),
    "seed": (_WHOLE, "Seeds everything but the privacy noise (default 0)."),
    "skip_unreadable": (_SWITCH, "Leave out files that cannot be decoded."),
    "steps": (_WHOLE, "Training steps (default: set by the quality)."),
    "synthetic": (_TEXT, "The images to train on, such as run/images."),
    "value_range": (
        _define_range,
        "LOW,HIGH of an array's values (default: 0,255 for integers, 0,65535 for uint16, 0,1 for "
        "floats).",
    ),
    "weights": (_TEXT, "A folder with the backbone's model.safetensors, in place of the hub."),
}


def define(names: Iterable[str]) -> flags.FlagValues:
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for name in names:
        definer, text = _FLAGS[name]
        definer(name, None, text, flag_values=values)
    return values
