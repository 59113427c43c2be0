"""All of CelebA's attributes for one spend that protects each person, against a probe without
privacy, and against a separate run for each attribute with an equal share of the budget."""

import pathlib
import tempfile

import numpy as np
from absl import flags

import vpntk_jax
from experiments import probes, reporting
from vpntk_jax.classifier.extractor import DEFAULT_BACKBONE
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.privacy.budget import make_budget

CELEBA = flags.DEFINE_string("celeba", None, "CelebA, with its identities.", required=True)
FEATURES = flags.DEFINE_string(
    "features", None, "A folder that keeps one backbone's features between runs.", required=True
)
SPLIT = flags.DEFINE_string("split", "test", "To score on. Choose settings on validation alone.")
BACKBONE = flags.DEFINE_string("backbone", DEFAULT_BACKBONE, "The backbone.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
EPSILON = flags.DEFINE_float("epsilon", 1, "The budget for all attributes together.")
TRIALS = flags.DEFINE_integer("trials", 3, "Joint runs. The separate ones are made once.")


def separately(training: FeatureTable, unseen: np.ndarray, rho: float) -> np.ndarray:
    """Each attribute's probability, from a two-class run of its own. Their ρ add up to `rho`."""
    columns, found = classes_of(training).indices(training.labels).T, []
    for column in columns:
        with tempfile.TemporaryDirectory() as folder:
            data, out = pathlib.Path(folder, "one.npz"), pathlib.Path(folder, "model")
            persons = np.array(training.persons)
            np.savez(data, features=training.features, labels=column, persons=persons)
            model = vpntk_jax.train(
                data, rho=rho / len(columns), classes=["0", "1"], person_column="persons", out=out
            )
            found.append(load_classifier(model).head.probabilities(unseen)[:, 1])
    return np.column_stack(found)


def main() -> None:
    folder, rho = pathlib.Path(FEATURES.value), make_budget(epsilon=EPSILON.value).rho
    training, scored = (
        probes.kept_features(
            folder / f"{split}.npz",
            CELEBA.value,
            backbone=BACKBONE.value,
            input_size=INPUT_SIZE.value,
            split=split,
            multi_label=True,
            person_column="identity",
        )
        for split in ("train", SPLIT.value)
    )

    def jointly() -> np.ndarray:
        with tempfile.TemporaryDirectory() as out:
            model = vpntk_jax.train(folder / "train.npz", rho=rho, out=out)
            return load_classifier(model).head.probabilities(scored.features)

    found = {
        "no privacy": [probes.without_privacy(training).probabilities(scored.features)],
        "one run": [jointly() for _ in range(TRIALS.value)],
        "a run for each attribute": [separately(training, scored.features, rho)],
    }
    rows = [
        {"model": model} | probes.summary([probes.outcomes_on(scored, each) for each in runs])
        for model, runs in found.items()
    ]
    reporting.write_table("celeba_attributes", rows)


if __name__ == "__main__":
    reporting.run(main)
