"""Saves a backbone's features of PUBLIC images, so that experiments compute them only once.

Features of sensitive images are as sensitive as the images.
"""

import pathlib
from typing import Any

import numpy as np
from absl import flags

from experiments import reporting
from vpntk_jax.classifier.extractor import DEFAULT_BACKBONE, extractor_for
from vpntk_jax.data.labels.classes import choose_classes
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.disk import storage

DATA = flags.DEFINE_string("data", None, "A folder of class folders, or an .npz.", required=True)
NAME = flags.DEFINE_string("name", None, "Writes OUT/NAME.npz.", required=True)
BACKBONE = flags.DEFINE_string("backbone", DEFAULT_BACKBONE, "The backbone.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
SAMPLE = flags.DEFINE_integer("sample", None, "Take only this many images, at random.")
TASK = flags.DEFINE_string("task", None, "For CelebA.")
SPLIT = flags.DEFINE_string("split", None, "For CelebA or TFDS.")
PERSON_COLUMN = flags.DEFINE_string("person_column", None, "Saved as the array `persons`.")


def main() -> None:
    source = open_images(DATA.value, PERSON_COLUMN.value, task=TASK.value, split=SPLIT.value)
    source = source.sample(SAMPLE.value or len(source.names), reporting.SEED.value)
    classes = choose_classes(source.labels)
    extractor = extractor_for(source, BACKBONE.value, INPUT_SIZE.value, None)
    features, labels = extractor.extract(source, classes.indices(source.labels))
    arrays: dict[str, Any] = {"features": features, "labels": np.array(classes.names)[labels]}
    arrays |= {"persons": np.array(source.persons)} if source.persons else {}
    with storage.replacing(pathlib.Path(reporting.OUT.value) / f"{NAME.value}.npz") as path:
        np.savez(path, **{name: array[labels >= 0] for name, array in arrays.items()})


if __name__ == "__main__":
    reporting.run(main)
