"""Trains a built-in architecture on PUBLIC images. --generator=OUT then loads it.

The training protects nothing. The recipe is in vpntk_jax/models/generators/weights/README.md.
"""

import numpy as np
from absl import flags

from experiments import reporting
from vpntk_jax import PublicData, pretrain_generator

DATA = flags.DEFINE_string("data", None, "A folder of public images, at any depth.", required=True)
ARCHITECTURE = flags.DEFINE_string("architecture", "plain32", "Or instance64.")
STEPS = flags.DEFINE_integer("steps", None, "By default those of the recipe.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 128, "Images a step.")


def main() -> None:
    losses = pretrain_generator(
        PublicData(DATA.value, unlabelled=True, skip_unreadable=True),
        out=reporting.OUT.value,
        architecture=ARCHITECTURE.value,
        steps=STEPS.value,
        batch_size=BATCH_SIZE.value,
        seed=reporting.SEED.value,
    )
    table = [
        {
            "losses": ARCHITECTURE.value,
            "step": steps[-1] + 1,
            "player": player,
            "loss": float(losses[steps, i].mean()),
        }
        for steps in np.array_split(np.arange(len(losses)), min(len(losses), 25))
        for i, player in enumerate(("generator", "discriminator"))
    ]
    reporting.write_table("pretraining", table)
    reporting.write_plot(
        "pretraining", table, x="step", y="loss", line="player", panel="losses", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
