"""VP-NTK, experiment 4: the paper's method with one choice changed at a time."""

import itertools
from typing import Any

from absl import flags

from experiments import reporting
from experiments.celeba_tasks import celeba_tasks, release_of
from experiments.synthesis_runs import scored_run

_MAPPINGS = [
    {"mapping": kind, "seed": seed} for kind in ("random", "learned") for seed in (0, 1, 2)
]
# Prompts inside the generator are on another scale than features, so there κ is 1.
_SITES: list[dict[str, Any]] = [
    {"site": "feature"},
    *({"site": s, "kappa": 1.0} for s in ("pixel", "latent", "layers")),
]
_SWEEPS: dict[str, list[dict[str, Any]]] = {
    "κ": [{"kappa": value} for value in (1.0, 4.0, 16.0, 64.0)],
    "η": [{"eta": value} for value in (1e-4, 1e-3, 1e-2, 1e-1)],
    "α": [{"alpha": value} for value in (0.0, 0.05, 0.5, 5.0)],
    "mapping": _MAPPINGS,
    "site": _SITES,
    "backbone": [{"backbone": name} for name in ("resnet18", "resnet50")],
}
_PAPER = {"kappa": 16.0, "eta": 1e-2, "alpha": 0.05, "mapping": "random", "seed": 0}
_PAPER |= {"site": "feature", "backbone": "resnet18"}

SWEEPS = flags.DEFINE_list("sweeps", list(_SWEEPS), "Which choices to vary.")


def main() -> None:
    rows = []
    for task, sweep in itertools.product(celeba_tasks(), SWEEPS.value):
        for choice in _SWEEPS[sweep]:
            changed = {name: value for name, value in choice.items() if value != _PAPER[name]}
            backbone = {"backbone": changed.pop("backbone")} if "backbone" in changed else {}
            scores = scored_run(task, release_of("paper", **backbone), ntk="fast", **changed)
            value = str(next(iter(choice.values())))
            rows.append(
                {"task": task.name, "sweep": sweep, "value": value, "accuracy": scores["accuracy"]}
            )
    reporting.write_table("paper_sweeps", rows)
    reporting.write_plot(
        "paper_sweeps", rows, x="value", y="accuracy", line="task", panel="sweep", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
