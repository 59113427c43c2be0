"""The test accuracy of `train` with its defaults, beside a probe without privacy."""

import tempfile

import numpy as np
from absl import flags

import vpntk_jax
from experiments import reporting
from experiments.feature_files import read_features
from vpntk_jax.auditing.rehearsal import rehearsal
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.evaluation.probe import linear_probe
from vpntk_jax.privacy.budget import make_budget

TRAIN = flags.DEFINE_list("train", None, "Training features of each data set.", required=True)
TEST = flags.DEFINE_list("test", None, "Their test features, in that order.", required=True)
EPSILONS = flags.DEFINE_list("epsilons", "0.1,1,10", "The budgets.")
TRIALS = flags.DEFINE_integer("trials", 5, "Runs for each budget.")
FULL_SIZES = flags.DEFINE_list(
    "full_sizes", [], "If the training files are samples: each whole set's size, for a forecast."
)


def main() -> None:
    rows, sizes = [], FULL_SIZES.value or [""] * len(TRAIN.value)
    for training_file, test_file, size in zip(TRAIN.value, TEST.value, sizes, strict=True):
        training, classes = read_features(training_file)
        test = read_features(test_file, classes)[0]
        probe = np.mean(linear_probe(*training)(test.features) == test.labels)
        for epsilon in map(float, EPSILONS.value):
            scores, forecasts = [], []
            for trial in range(TRIALS.value):
                with tempfile.TemporaryDirectory() as out:
                    vpntk_jax.train(training_file, epsilon=epsilon, classes=classes.names, out=out)
                    guesses = [row.label for row in vpntk_jax.predict(out, test_file)]
                scores.append(np.mean(classes.indices(guesses) == test.labels))
                if size:
                    learn = rehearsal(make_budget(epsilon=epsilon), int(size), Remedies(), trial)
                    forecasts.append(np.mean(learn(*training)(test.features) == test.labels))
            spread = {"accuracy": np.mean(scores), "lowest": min(scores), "highest": max(scores)}
            forecast = {"with the whole set's noise": np.mean(forecasts)} if size else {}
            rows.append(
                {"data": training_file, "ε": epsilon, **spread, "no privacy": probe, **forecast}
            )
    reporting.write_table("classifier_accuracy", rows)


if __name__ == "__main__":
    reporting.run(main)
