"""Writes a classifier for other runtimes."""

import pathlib

from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import outputs, runs
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.models.backbones.loading import reload_backbone


def export(model: PathLike, *, out: PathLike, weights: PathLike | None = None) -> pathlib.Path:
    """Writes one ONNX file with the scaling, the backbone and the head, and returns its path.

    The file takes uint8 RGB `pixels` (batch × side × side × 3) and gives `probabilities`. Its
    metadata holds the class names and the guarantee. It is as publishable as the classifier.

    Args:
      model: a classifier's file or folder.
      out: an .onnx file.
      weights: a folder with the backbone's files, in place of the hub or its old folder.
    """
    classifier = load_classifier(runs.find(model, runs.CLASSIFIER_FILE))
    if (identity := classifier.backbone) is None:
        raise InputError(
            "the classifier is for a user's own features, from an unknown backbone, so it cannot "
            "take pixels; train on images, or on the file that `vpntk features` writes"
        )
    try:
        from vpntk_jax.exporting import onnx_model
    except ModuleNotFoundError as error:
        raise InputError(f"export needs {error.name}: pip install 'vpntk-jax[onnx]'") from error
    outputs.claim(out, ".onnx", outputs.mentions(onnx_model.PRODUCER.encode()))
    backbone = reload_backbone(identity, weights)
    storage.write_bytes(out, onnx_model.onnx_bytes(classifier, backbone, identity))
    return pathlib.Path(out)
