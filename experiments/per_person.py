"""What a guarantee for each person costs the classifier, against one for each image."""

import itertools

from absl import flags

import vpntk_jax
from experiments import reporting
from experiments.feature_files import read_features
from experiments.trials import accuracy

TRAIN = flags.DEFINE_string("train", None, "Features with an array `persons`.", required=True)
TEST = flags.DEFINE_string("test", None, "Features to score on.", required=True)
EPSILONS = flags.DEFINE_list("epsilons", "0.1,1", "The budgets.")
TRIALS = flags.DEFINE_integer("trials", 3, "Runs for each figure.")


def main() -> None:
    classes = vpntk_jax.PublicData(TRAIN.value).classes
    test, rows = read_features(TEST.value, classes)[0], []
    each_image = vpntk_jax.open_dataset(TRAIN.value, classes=classes, unit="image")
    each_person = vpntk_jax.open_dataset(TRAIN.value, classes=classes, person_column="persons")
    for epsilon, data in itertools.product(map(float, EPSILONS.value), (each_image, each_person)):
        accountants = [vpntk_jax.Accountant(epsilon=epsilon) for _ in range(TRIALS.value)]
        scores = [accuracy(vpntk_jax.noisy_gd(data, each), test) for each in accountants]
        rows.append({"ε": epsilon, "unit": data.unit, **reporting.spread(scores)})
    reporting.write_table("per_person", rows)


if __name__ == "__main__":
    reporting.run(main)
