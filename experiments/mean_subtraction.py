"""Experiment 4: mean subtraction against a fixed offset, with balanced and imbalanced classes."""

import itertools

import numpy as np
from absl import flags

from experiments import reporting
from experiments.simulator import Scenario
from experiments.trials import balanced_error, simulated
from vpntk_jax import ClassifierConfig

OFFSETS = flags.DEFINE_list("offsets", "0,1,2,4,8,16", "Norms of the offset, β√p.")
IMBALANCES = flags.DEFINE_list("imbalances", "1,10,30", "Ratios of large to small classes.")
EXAMPLES = flags.DEFINE_integer("examples", 3000, "The size of each training set.")
TRIALS = flags.DEFINE_integer("trials", 10, "Runs for each error.")

_CLASSES, _DIMENSION = 10, 100
_REMEDIES = {
    "none": ClassifierConfig(centre=False, reweight=False),
    "mean subtraction": ClassifierConfig(reweight=False),
    "and reweighting": ClassifierConfig(reweight=True),
}


def main() -> None:
    seed, rows = reporting.SEED.value, []
    for imbalance, offset in itertools.product(IMBALANCES.value, OFFSETS.value):
        scenario = Scenario(
            classes=_CLASSES,
            dimension=_DIMENSION,
            per_class=round(2 * EXAMPLES.value / _CLASSES / (1 + float(imbalance))),
            shift="offset",
            beta=float(offset) / _DIMENSION**0.5,
            imbalance=float(imbalance),
        )
        training, test = simulated(scenario, np.random.default_rng(seed))
        for name, config in _REMEDIES.items():
            error = balanced_error(training, test, config, TRIALS.value)
            case = {"classes": f"{imbalance}:1", "offset": float(offset)}
            rows.append(case | {"remedy": name, "error": error})
    reporting.write_table("mean_subtraction", rows)
    reporting.write_plot(
        "mean_subtraction", rows, x="offset", y="error", line="remedy", panel="classes", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
