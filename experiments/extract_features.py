"""Saves a backbone's pooled features of PUBLIC images, so that experiments compute them once.

Features of sensitive images are as sensitive as the images.
"""

import pathlib
from typing import Any

import numpy as np
from absl import flags

from experiments import reporting
from vpntk_jax import PublicData

DATA = flags.DEFINE_string("data", None, "A folder of class folders, or an .npz.", required=True)
NAME = flags.DEFINE_string("name", None, "Writes OUT/NAME.npz.", required=True)
BACKBONE = flags.DEFINE_string("backbone", "dinov2_small", "The backbone.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
SAMPLE = flags.DEFINE_integer("sample", None, "Take only this many images, at random.")
TASK = flags.DEFINE_string("task", None, "For CelebA.")
SPLIT = flags.DEFINE_string("split", None, "For CelebA or TFDS.")
PERSON_COLUMN = flags.DEFINE_string("person_column", None, "Saved as the array `persons`.")


def main() -> None:
    data = PublicData(
        DATA.value, person_column=PERSON_COLUMN.value, task=TASK.value, split=SPLIT.value
    )
    data = data.sample(SAMPLE.value or len(data), reporting.SEED.value)
    features = data.features(BACKBONE.value, INPUT_SIZE.value)
    arrays: dict[str, Any] = {"features": features, "labels": np.array(data.classes)[data.labels]}
    arrays |= {} if data.persons is None else {"persons": data.persons}
    with reporting.whole_file(pathlib.Path(reporting.OUT.value, f"{NAME.value}.npz")) as draft:
        np.savez(draft, **arrays)


if __name__ == "__main__":
    reporting.run(main)
