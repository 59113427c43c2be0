"""NoisyGD against Opacus's DP-SGD, on the same features, ε and machine. Needs torch and opacus.

Opacus gets every advantage: our preprocessing without its privacy cost, ordinary noise, and the
best of five step sizes chosen on the test set. Our first run's time includes compiling.
"""

import functools
import time
from collections.abc import Callable

import numpy as np
from absl import flags

from experiments import reporting
from experiments.feature_files import Labelled, read_features
from vpntk_jax.boundary.classifier import train_head
from vpntk_jax.classifier.head import Preprocessing, Remedies, unit_rows
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.rows import rows_of

TRAIN = flags.DEFINE_string("train", None, "Training features.", required=True)
TEST = flags.DEFINE_string("test", None, "Test features.", required=True)
EPSILON = flags.DEFINE_float("epsilon", 1.0, "The budget.")
STEP_SIZES = flags.DEFINE_list("step_sizes", "0.1,0.3,1,3,10", "Opacus's; none leaves it out.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 2048, "Opacus's expected batch size.")
MODE = flags.DEFINE_enum("mode", "ghost", ["ghost", "hooks"], "Opacus's way of clipping.")
TRIALS = flags.DEFINE_integer("trials", 3, "Runs of each.")
PREPROCESS = flags.DEFINE_boolean("preprocess", True, "Centre for Opacus, free of charge.")


def main() -> None:
    if STEP_SIZES.value:
        from experiments.opacus_peer import opacus_weights

    training, classes = read_features(TRAIN.value)
    test, budget = read_features(TEST.value, classes)[0], make_budget(epsilon=EPSILON.value)
    prepare = Preprocessing(unit_rows(training.features).mean(axis=0) * PREPROCESS.value).apply
    prepared, passes = Labelled(prepare(training.features), training.labels), []

    def ours() -> Callable[[np.ndarray], np.ndarray]:
        account = Account(budget)
        rows = rows_of(training.labels, features=training.features)
        head = train_head(rows, len(classes.names), account, Remedies())
        passes.append(account.spends[-1].count)
        return head.logits

    def theirs(step_size: float) -> Callable[[np.ndarray], np.ndarray]:
        weights = opacus_weights(
            prepared,
            budget,
            passes=passes[0],
            step_size=step_size,
            batch_size=BATCH_SIZE.value,
            mode=MODE.value,
        )
        return lambda features: prepare(features) @ weights.T

    def row(method: str, learn: Callable[[], Callable[[np.ndarray], np.ndarray]]) -> reporting.Row:
        scores, seconds = [], []
        for _ in range(TRIALS.value):
            start, logits = time.perf_counter(), learn()
            seconds.append(time.perf_counter() - start)
            scores.append(np.mean(logits(test.features).argmax(axis=1) == test.labels))
        accuracy = {"accuracy": np.mean(scores), "lowest": min(scores), "highest": max(scores)}
        times = {"first run's seconds": seconds[0], "fastest": min(seconds)}
        return {"method": method, "passes": passes[0], **accuracy, **times}

    rows = [row("NoisyGD", ours)]
    rows += [
        row(f"Opacus, step {s}", functools.partial(theirs, float(s))) for s in STEP_SIZES.value
    ]
    reporting.write_table("benchmark_opacus", rows)


if __name__ == "__main__":
    reporting.run(main)
