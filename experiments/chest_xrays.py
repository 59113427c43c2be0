"""A classifier for chest X-rays that protects each patient, beside a probe without privacy.

The splits of some copies share patients, so each model is also scored on the other patients alone.
"""

import pathlib

import numpy as np
from absl import flags

import vpntk_jax
from experiments import probes, reporting

DATA = flags.DEFINE_string("data", None, "Holds train/, val/ and test/.", required=True)
FEATURES = flags.DEFINE_string(
    "features", None, "A folder that keeps one backbone's features between runs.", required=True
)
SPLIT = flags.DEFINE_string("split", "test", "To score on. Choose settings on val alone.")
PATIENT = flags.DEFINE_string("patient", r"^(person\d+|(?:NORMAL2-)?IM-\d+)", "In file names.")
CLASSES = flags.DEFINE_list(
    "classes", "NORMAL,PNEUMONIA", "The public list, with the finding last."
)
BACKBONE = flags.DEFINE_string("backbone", None, "In place of that of `train`.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
EPSILON = flags.DEFINE_float("epsilon", 1, "The budget of each run.")
TRIALS = flags.DEFINE_integer("trials", 5, "Runs with privacy.")


def features_of(split: str) -> pathlib.Path:
    if not (path := pathlib.Path(FEATURES.value, f"{split}.npz")).exists():
        vpntk_jax.features(
            pathlib.Path(DATA.value, split),
            out=path,
            backbone=BACKBONE.value,
            input_size=INPUT_SIZE.value,
            classes=CLASSES.value,
            person_pattern=PATIENT.value,
        )
    return path


def truth_of(data: vpntk_jax.PublicData) -> np.ndarray:
    return data.labels[:, None] == len(data.classes) - 1


def main() -> None:
    training, scored = (
        vpntk_jax.PublicData(features_of(split), classes=CLASSES.value)
        for split in ("train", SPLIT.value)
    )
    data = vpntk_jax.open_dataset(features_of("train"), classes=CLASSES.value)
    unseen = scored.features()

    def privately() -> probes.Answers:
        model = vpntk_jax.noisy_gd(data, vpntk_jax.Accountant(epsilon=EPSILON.value))
        return probes.Answers(model.probabilities(unseen)[:, -1:], model.decisions(unseen)[:, -1:])

    found = {
        "no privacy": [probes.without_privacy(training.features(), truth_of(training), unseen)],
        "per patient": [privately() for _ in range(TRIALS.value)],
    }
    is_new = ~np.isin(np.asarray(scored.persons), np.asarray(training.persons))
    rows = [
        {"patients": patients, "images": int(part.sum()), "model": model}
        | probes.summary(truth_of(scored)[part], [run.take(part) for run in runs])
        for patients, part in {"all": np.ones_like(is_new), "not in train": is_new}.items()
        if part.any()
        for model, runs in found.items()
    ]
    reporting.write_table("chest_xrays", rows)


if __name__ == "__main__":
    reporting.run(main)
