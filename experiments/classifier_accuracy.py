"""The test accuracy of `train` with its defaults, beside a probe without privacy."""

import tempfile

import numpy as np
from absl import flags

import vpntk_jax
from experiments import reporting
from experiments.feature_files import read_features
from vpntk_jax.classifier.forecast import linear_probe

TRAIN = flags.DEFINE_list("train", None, "Training features of each data set.", required=True)
TEST = flags.DEFINE_list("test", None, "Their test features, in that order.", required=True)
EPSILONS = flags.DEFINE_list("epsilons", "0.1,1,10", "The budgets.")
TRIALS = flags.DEFINE_integer("trials", 5, "Runs for each budget.")


def main() -> None:
    rows = []
    for training_file, test_file in zip(TRAIN.value, TEST.value, strict=True):
        training, classes = read_features(training_file)
        test = read_features(test_file, classes)[0]
        probe = np.mean(linear_probe(*training)(test.features) == test.labels)
        for epsilon in map(float, EPSILONS.value):
            scores = []
            for _ in range(TRIALS.value):
                with tempfile.TemporaryDirectory() as out:
                    vpntk_jax.train(training_file, epsilon=epsilon, classes=classes.names, out=out)
                    guesses = [row.label for row in vpntk_jax.predict(out, test_file)]
                scores.append(np.mean(classes.indices(guesses) == test.labels))
            spread = {"accuracy": np.mean(scores), "lowest": min(scores), "highest": max(scores)}
            rows.append({"data": training_file, "ε": epsilon, **spread, "no privacy": probe})
    reporting.write_table("classifier_accuracy", rows)


if __name__ == "__main__":
    reporting.run(main)
