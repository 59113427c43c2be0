"""A classifier for chest X-rays that protects each patient, beside a probe without privacy.

The splits of some copies share patients, so each model is also scored on the other patients alone.
"""

import pathlib
import tempfile

import numpy as np
from absl import flags

import vpntk_jax
from experiments import probes, reporting
from vpntk_jax.classifier.extractor import DEFAULT_BACKBONE
from vpntk_jax.files.classifier import load_classifier

DATA = flags.DEFINE_string("data", None, "Holds train/, val/ and test/.", required=True)
FEATURES = flags.DEFINE_string(
    "features", None, "A folder that keeps one backbone's features between runs.", required=True
)
SPLIT = flags.DEFINE_string("split", "test", "To score on. Choose settings on val alone.")
PATIENT = flags.DEFINE_string("patient", r"^(person\d+|(?:NORMAL2-)?IM-\d+)", "In file names.")
CLASSES = flags.DEFINE_list("classes", "NORMAL,PNEUMONIA", "The public list.")
BACKBONE = flags.DEFINE_string("backbone", DEFAULT_BACKBONE, "The backbone.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
EPSILON = flags.DEFINE_float("epsilon", 1, "The budget of each run.")
TRIALS = flags.DEFINE_integer("trials", 5, "Runs with privacy.")


def main() -> None:
    folder = pathlib.Path(FEATURES.value)
    training, scored = (
        probes.kept_features(
            folder / f"{split}.npz",
            pathlib.Path(DATA.value, split),
            backbone=BACKBONE.value,
            input_size=INPUT_SIZE.value,
            classes=CLASSES.value,
            person_pattern=PATIENT.value,
        )
        for split in ("train", SPLIT.value)
    )
    heads = {"no privacy": [probes.without_privacy(training)], "per patient": []}
    for _ in range(TRIALS.value):
        with tempfile.TemporaryDirectory() as out:
            model = vpntk_jax.train(folder / "train.npz", epsilon=EPSILON.value, out=out)
            heads["per patient"].append(load_classifier(model).head)

    is_new = ~np.isin(np.array(scored.persons), np.array(training.persons))
    parts = {"all": scored, "not in train": scored.subset(np.flatnonzero(is_new))}
    rows = [
        {"patients": patients, "images": len(part.names), "model": model}
        | probes.summary([probes.outcomes_on(part, h.probabilities(part.features)) for h in runs])
        for patients, part in parts.items()
        if part.names
        for model, runs in heads.items()
    ]
    reporting.write_table("chest_xrays", rows)


if __name__ == "__main__":
    reporting.run(main)
