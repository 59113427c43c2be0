"""The test accuracy of `train` with its defaults, beside a probe without privacy."""

import numpy as np
from absl import flags

import vpntk_jax
from experiments import probes, reporting
from experiments.feature_files import read_features
from experiments.trials import accuracy, as_if_larger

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
        data = vpntk_jax.open_dataset(training_file, classes=classes, unit="image")
        probe = probes.probe(*training).score(*test)
        for epsilon in map(float, EPSILONS.value):
            accountants = [vpntk_jax.Accountant(epsilon=epsilon) for _ in range(TRIALS.value)]
            scores = [accuracy(vpntk_jax.noisy_gd(data, each), test) for each in accountants]
            row = {"data": training_file, "ε": epsilon, **reporting.spread(scores)}
            row["no privacy"] = probe
            if size:
                times = int(size) / len(training.labels)
                forecasts = [accuracy(as_if_larger(data, epsilon, times), test) for _ in scores]
                row["with the whole set's noise"] = np.mean(forecasts)
            rows.append(row)
    reporting.write_table("classifier_accuracy", rows)


if __name__ == "__main__":
    reporting.run(main)
