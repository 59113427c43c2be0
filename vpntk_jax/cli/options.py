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
    "alpha": (
        _NUMBER,
        "The weight of the prompts' square norm in the loss (default 0; the paper's is 0.05).",
    ),
    "backbone": (
        _TEXT,
        "resnet18 (the default for synthesis), dinov2_small (for classifiers), resnet50 (for "
        "evaluate's probe) or vit_b16.",
    ),
    "centre": (_SWITCH, "Subtract the features' noised mean (default); --nocentre does not."),
    "channels": (_WHOLE, "3 for colour (default), 1 for grey."),
    "classes": (
        flags.DEFINE_list,
        "The public list of classes, with commas. Without it, the data's labels are published "
        "without noise.",
    ),
    "confidence": (_NUMBER, "The chance that the bound is true (default 0.95)."),
    "coordinator": (_TEXT, "HOST:PORT of the first process, to join hosts by hand."),
    "count": (_WHOLE, "Images to sample in all (default: set by the quality)."),
    "data": (
        _TEXT,
        "A folder of images, an .npz file with images and labels, tfds:NAME, or digits. "
        "Classifiers also take an .npz file with features.",
    ),
    "delta": (_NUMBER, "The chance that the guarantee fails (default 1e-5)."),
    "distributed": (_SWITCH, "Join the other hosts of a Slurm job or a TPU pod."),
    "epsilon": (
        _NUMBER,
        "The privacy budget; smaller is more private. diagnose and audit default to 1.",
    ),
    "eta": (_NUMBER, "The per-class prompts' step size (default 0.02; the paper's is 0.01)."),
    "examples": (_WHOLE, "The size of the private data to forecast for (default: as --data)."),
    "file_column": (
        _TEXT,
        "The table's column of file names, if it is not file, image, path or the like.",
    ),
    "generator": (
        _TEXT,
        "plain32 (the default at 32 px), instance64 (above), pool:FOLDER of public images, "
        "icgan:FOLDER, or the FOLDER of one that you pretrained.",
    ),
    "holdout": (_TEXT, "Private test images for a noised accuracy, which takes 5 % of the budget."),
    "holdout_labels": (_TEXT, "The label table of --holdout."),
    "images_per_step": (
        _WHOLE,
        "Of the fit (default: set by the quality); fewer need less memory.",
    ),
    "input_size": (_WHOLE, "The backbone's input in pixels (default 224); smaller is faster."),
    "kappa": (_NUMBER, "The scale at which prompts are applied (default 1; the paper's is 16)."),
    "label_column": (_TEXT, "The table's column of labels, if it is not label, class or category."),
    "label_key": (_TEXT, "The TFDS feature or .npz array of labels, such as attributes/Male."),
    "labels": (_TEXT, "A CSV file that labels a folder's images, in place of class folders."),
    "ledger": (_TEXT, "The file that keeps a data set's total budget; `budget` creates it."),
    "loss": (_TEXT, "mmd (default), cosine or mixed (the paper's)."),
    "mapping": (
        _TEXT,
        "Where classes start in the generator: learned (default) or random (the paper's).",
    ),
    "method": (_TEXT, "default, paper (VP-NTK as published), or the baselines dp_ntk and dp_merf."),
    "model": (_TEXT, "The folder that `train` wrote, or its classifier.safetensors."),
    "neighbours": (
        _TEXT,
        "add_remove (default), or replace_one (the paper's), which doubles the noise.",
    ),
    "ntk": (_TEXT, "fast (default), or autodiff for vmap(grad). Both give the same embedding."),
    "out": (_TEXT, "The folder to write; a .json file for evaluate, a .csv file for predict."),
    "pca": (_WHOLE, "Keep this many components, fitted on --public_data or else privately."),
    "per_class": (_WHOLE, "Images in each class, roughly."),
    "person_column": (
        _TEXT,
        "Protect whole persons, named by this table column, TFDS feature or .npz array; for "
        "CelebA, identity.",
    ),
    "person_pattern": (
        _TEXT,
        "Protect whole persons, named by the first group of this regular expression in each "
        "file's name, or in its path if the expression has a slash.",
    ),
    "probe_images": (
        _WHOLE,
        "Images of each side for the probe and the distances (default 1000; 0 for none).",
    ),
    "process_id": (_WHOLE, "This process's number, from 0, to join hosts by hand."),
    "processes": (_WHOLE, "How many there are, to join hosts by hand."),
    "proportions": (_TEXT, "balanced (default), or noised to follow the noised class sizes."),
    "protocol": (_TEXT, "small (default; a small CNN) or full (a ResNet18, for a GPU)."),
    "public_data": (_TEXT, "Public images or features for the PCA (default: 64 components)."),
    "quality": (_TEXT, "fast (default; minutes on a CPU), standard or best (for a GPU)."),
    "real": (_TEXT, "Real test images, in any form that --data takes, or digits:test."),
    "release": (_TEXT, "The folder that `release` wrote, or its release.safetensors."),
    "reweight": (_SWITCH, "Weight classes equally, by their noised counts."),
    "rho": (_NUMBER, "The privacy budget in zCDP, in place of --epsilon."),
    "run": (_TEXT, "A run's folder, or the file in it that the command reads."),
    "seed": (_WHOLE, "Seeds everything but the privacy noise (default 0)."),
    "sigma": (_NUMBER, "One Gaussian's noise over its sensitivity."),
    "site": (
        _TEXT,
        "The prompts to train: layers (default), latent, pixel, or feature (the paper's), which "
        "gives features and no images.",
    ),
    "size": (_WHOLE, "The images' side in pixels: 32 (default), 64, 128 or 256."),
    "skip_unreadable": (_SWITCH, "Leave out files that cannot be decoded."),
    "split": (
        _TEXT,
        "A TFDS or CelebA split, or the folder above the class folders, such as train.",
    ),
    "steps": (_WHOLE, "Training steps (default: by the quality; a noisy release gets fewer)."),
    "synthetic": (_TEXT, "The images to train on, such as run/images, or a run's features.npz."),
    "task": (_TEXT, "gender or hair, for a CelebA folder."),
    "tfds_dir": (_TEXT, "Where TFDS data sets were prepared (default: TFDS's own folder)."),
    "total_epsilon": (_NUMBER, "Create --ledger with this total."),
    "trials": (_WHOLE, "Runs of each mechanism on each neighbouring data set (default 2000)."),
    "unit": (_TEXT, "What a new ledger protects: image (default) or person."),
    "value_range": (
        _define_range,
        "LOW,HIGH of an array's values (default: 0,255 for integers, 0,65535 for uint16, 0,1 for "
        "floats).",
    ),
    "weights": (_TEXT, "A folder with the backbone's model.safetensors, in place of the hub."),
}
_SPECIAL_FLAGS = {("plan", "classes"): (_WHOLE, "How many classes there are.")}


def define(command: str, names: Iterable[str]) -> flags.FlagValues:
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for name in names:
        definer, text = _SPECIAL_FLAGS.get((command, name), _FLAGS[name])
        definer(name, None, text, flag_values=values)
    return values
