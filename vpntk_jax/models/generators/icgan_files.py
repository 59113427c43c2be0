"""Finds IC-GAN's weights and stored instances in a folder, as its authors distribute them."""

import pathlib

import numpy as np

from vpntk_jax.errors import InputError, listed
from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.generators.icgan import FEATURE_SIZE, IcGan, Layout, layout_of
from vpntk_jax.models.generators.pickles import read_pickled


def load_icgan(folder: pathlib.Path) -> tuple[IcGan, list[pathlib.Path]]:
    """The model in `folder`, and the files that it came from."""
    path = _best_weights(folder)
    tensors = {
        name.removeprefix("module."): value
        for name, value in read_pickled(path).items()
        if isinstance(value, np.ndarray)
    }
    layout, checkpoint = layout_of(tensors), Checkpoint(tensors, str(path))
    instances = _instances_file(path.parent, folder, layout)
    generator = IcGan(checkpoint, layout, *_instances(instances, layout))
    checkpoint.finish()
    return generator, [path, instances]


def _best_weights(folder: pathlib.Path) -> pathlib.Path:
    found = sorted(folder.rglob("G_ema*.pth"))
    if not found:
        raise InputError(f"no IC-GAN weights (G_ema_best0.pth) in {folder}")
    if len(models := {str(path.parent) for path in found}) > 1:
        raise InputError(f"{folder} holds several models; name one of {listed(sorted(models))}")

    def fid(path: pathlib.Path) -> float:
        record = path.with_name(path.name.replace("G_ema", "state_dict"))
        best = record.is_file() and "best" in path.name
        return float(read_pickled(record).get("best_FID", np.inf)) if best else np.inf

    return min(found, key=fid)


def _instances_file(model: pathlib.Path, folder: pathlib.Path, layout: Layout) -> pathlib.Path:
    pattern = "*instance_features.npy"
    found = sorted(folder.rglob(pattern)) or sorted(
        (folder.resolve().parent / "stored_instances").glob(pattern)
    )
    if len(found) > 1:  # The whole archive, in which names tell what each model was trained on.
        data = "coco" if "coco" in model.resolve().name else "imagenet"
        kind = "classification" if layout.class_size else "selfsupervised"
        found = [p for p in found if p.name.startswith(f"{data}_res{layout.size}_rn50_{kind}_")]
    if len(found) != 1:
        raise InputError(f"put one {pattern} file for this model in {folder}")
    return found[0]


def _instances(path: pathlib.Path, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    stored = read_pickled(path)
    features = np.asarray(stored.get("instance_features"))
    if features.shape[1:] != (FEATURE_SIZE,) or len(features) < 2:
        raise InputError(f"{path} needs `instance_features` of {FEATURE_SIZE} values each")
    labels = np.ravel(stored.get("labels", [])) if layout.class_size else np.zeros(len(features))
    if len(labels) != len(features):
        raise InputError(f"a class-conditional model needs `labels` in {path}")
    return features / np.linalg.norm(features, axis=1, keepdims=True), labels.astype(int)
