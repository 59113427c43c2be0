"""The utility table: our synthetic images, between real data and the baselines."""

import itertools
import pathlib
from collections.abc import Iterator
from typing import Any

from absl import flags

from experiments import reporting
from experiments.synthesis_runs import Task, scored_real_data, scored_run

TRAIN = flags.DEFINE_list("train", None, "Each data set's training images.", required=True)
TEST = flags.DEFINE_list("test", None, "Their test images, in that order.", required=True)
METHODS = flags.DEFINE_list("methods", "real,default,dp_ntk,dp_merf", "The rows of each data set.")
EPSILONS = flags.DEFINE_list("epsilons", "1", "The budgets.")
REPEATS = flags.DEFINE_integer("repeats", 1, "Whole runs, each with a release of its own.")
GENERATOR = flags.DEFINE_string("generator", None, "In place of the default.")
PER_CLASS = flags.DEFINE_integer("per_class", None, "Train on this many images of each class.")
IMBALANCE = flags.DEFINE_float(
    "imbalance", 1, "With --per_class: every other class is this much smaller."
)


def short_name(path: str) -> str:
    return "_".join(pathlib.Path(path).parts[-2:])


def is_celeba(path: str) -> bool:
    places = ("list_attr_celeba.*", "Anno/list_attr_celeba.*")
    return any(any(pathlib.Path(path).glob(place)) for place in places)


def tasks() -> Iterator[Task]:
    for train, test in zip(TRAIN.value, TEST.value, strict=True):
        reading = {"task": "gender"} if is_celeba(train) else {}
        task = Task(short_name(train), train, test, reading, short_name(test))
        if PER_CLASS.value:
            name = f"{PER_CLASS.value} a class at {IMBALANCE.value:g} to 1"
            task = task.shrunk(name, 32, PER_CLASS.value, IMBALANCE.value)
        yield task.with_test_sample(32)


def row(task: Task, method: str, epsilon: float | None, scores: dict[str, Any]) -> reporting.Row:
    features = scores["features"] or {}
    return {
        "data": task.name,
        "method": method,
        "ε": epsilon,
        "accuracy": scores["accuracy"],
        "worst class": min(scores["class_accuracy"].values()),
        "fine-tuned": scores["recipients"].get("fine_tuned", {}).get("accuracy"),
        **{
            name: features.get(name)
            for name in ("network", "probe_accuracy", "frechet_distance", "precision", "recall")
        },
        "minutes": scores["minutes"],
    }


def main() -> None:
    rows = []
    for task, method in itertools.product(tasks(), METHODS.value):
        if method == "real":
            rows.append(row(task, method, None, scored_real_data(task)))
            continue
        for epsilon, repeat in itertools.product(map(float, EPSILONS.value), range(REPEATS.value)):
            releasing = {"epsilon": epsilon, "method": method, "repeat": repeat}
            scores = scored_run(task, releasing, generator=GENERATOR.value, seed=repeat)
            rows.append(row(task, method, epsilon, scores))
    reporting.write_table("benchmark_utility", rows)


if __name__ == "__main__":
    reporting.run(main)
