"""VP-NTK, experiment 2: the MMD, cosine and mixed losses, with the paper's method."""

import itertools

from experiments import reporting
from experiments.celeba_tasks import celeba_tasks, release_of
from experiments.synthesis_runs import scored_run


def main() -> None:
    rows = []
    for task, loss in itertools.product(celeba_tasks(), ("mmd", "cosine", "mixed")):
        own = None if loss == "mixed" else loss  # The default's run is shared with the others.
        accuracy = scored_run(task, release_of("paper"), ntk="fast", loss=own)["accuracy"]
        rows.append({"data": "CelebA", "task": task.name, "loss": loss, "accuracy": accuracy})
    reporting.write_table("paper_losses", rows)
    reporting.write_plot(
        "paper_losses", rows, x="loss", y="accuracy", line="task", panel="data", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
