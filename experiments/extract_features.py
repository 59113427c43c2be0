"""Saves a backbone's features of PUBLIC images, so that experiments compute them only once.

Features of private images are as sensitive as the images.
"""

import dataclasses
import itertools
import pathlib

import numpy as np
from absl import flags

from experiments import reporting
from vpntk_jax import storage
from vpntk_jax.classifier.features import DEFAULT_BACKBONE, extractor_for
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.classes import choose_classes
from vpntk_jax.data.sources import open_images

DATA = flags.DEFINE_string("data", None, "A folder of class folders, or an .npz.", required=True)
NAME = flags.DEFINE_string("name", None, "Writes OUT/NAME.npz.", required=True)
BACKBONE = flags.DEFINE_string("backbone", DEFAULT_BACKBONE, "The backbone.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
SAMPLE = flags.DEFINE_integer("sample", None, "Take only this many images, at random.")


def sampled(source: ImageSource, count: int) -> ImageSource:
    chosen = np.random.default_rng(reporting.SEED.value).permutation(len(source.names)) < count
    return dataclasses.replace(
        source,
        names=list(itertools.compress(source.names, chosen)),
        labels=list(itertools.compress(source.labels, chosen)),
        pictures=lambda: itertools.compress(source.pictures(), chosen),
    )


def main() -> None:
    source = open_images(DATA.value)
    source = sampled(source, SAMPLE.value or len(source.names))
    classes = choose_classes(source.labels)
    extractor = extractor_for(source, BACKBONE.value, INPUT_SIZE.value, None)
    features, labels = extractor.extract(source, classes.indices(source.labels))
    names = np.array(classes.names)[labels[labels >= 0]]
    with storage.replacing(pathlib.Path(reporting.OUT.value) / f"{NAME.value}.npz") as path:
        np.savez(path, features=features[labels >= 0], labels=names)


if __name__ == "__main__":
    reporting.run(main)
