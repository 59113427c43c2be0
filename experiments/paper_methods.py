"""VP-NTK, experiment 1: its method, ours and DP-NTK on CelebA, at 64 px and ε = 1."""

import itertools

from absl import flags

from experiments import reporting
from experiments.celeba_tasks import celeba_tasks, release_of
from experiments.synthesis_runs import scored_run

METHODS = flags.DEFINE_list("methods", "paper,default,dp_ntk", "The methods to compare.")


def main() -> None:
    rows = []
    for task, method in itertools.product(celeba_tasks(), METHODS.value):
        scores = scored_run(task, release_of(method), ntk="fast")
        measures = {name: scores[name] for name in ("accuracy", "balanced_accuracy", "model")}
        rows.append({"data": "CelebA", "task": task.name, "method": method, **measures})
    reporting.write_table("paper_methods", rows)
    reporting.write_plot(
        "paper_methods", rows, x="method", y="accuracy", line="task", panel="data", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
