"""VP-NTK, experiment 3: 64, 128 and 256 px at ε = 10."""

from absl import flags

from experiments import reporting
from experiments.celeba_tasks import celeba_tasks, release_of
from experiments.synthesis_runs import scored_run

SIZES = flags.DEFINE_list("sizes", "64,128,256", "The images' sides.")
METHODS = flags.DEFINE_list("methods", "paper,default", "The methods to run.")


def main() -> None:
    rows = [
        {
            "task": task.name,
            "method": method,
            "size": size,
            "accuracy": scored_run(task, release_of(method, size, 10.0), ntk="fast")["accuracy"],
        }
        for size in map(int, SIZES.value)
        for task in celeba_tasks(size)
        for method in METHODS.value
    ]
    reporting.write_table("paper_sizes", rows)
    reporting.write_plot(
        "paper_sizes", rows, x="size", y="accuracy", line="method", panel="task", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
