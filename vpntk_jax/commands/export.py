"""Writes a classifier for other runtimes."""

import pathlib

from vpntk_jax.core.export import PRODUCER, to_onnx
from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import outputs, runs
from vpntk_jax.files.classifier import Classifier


def export(model: PathLike, *, out: PathLike, weights: PathLike | None = None) -> pathlib.Path:
    """Writes one ONNX file with the scaling, the backbone and the head, and returns its path.

    The file takes uint8 RGB `pixels` (batch × side × side × 3) and gives `probabilities`,
    `decisions` and `novelty`. Its metadata holds the class names and the guarantee. It is as
    publishable as the classifier.

    Args:
      model: a classifier's file or folder.
      out: an .onnx file.
      weights: a folder with the backbone's files, in place of the hub or its old folder.
    """
    classifier, run = (
        Classifier.load(model, backbone=weights),
        runs.find(model, runs.CLASSIFIER_FILE),
    )
    outputs.claim(out, ".onnx", outputs.mentions(PRODUCER.encode()), run=run.parent)
    storage.write_bytes(out, to_onnx(classifier))
    return pathlib.Path(out)
