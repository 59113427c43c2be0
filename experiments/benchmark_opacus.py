"""NoisyGD against Opacus's DP-SGD, on the same features, ε and machine. Needs torch and opacus.

Opacus gets every advantage: the features' exact centre and scales for free, ordinary noise, and the
best of five step sizes chosen on the test set. Our first run's time includes compiling.
"""

import functools
import time
from collections.abc import Callable

import numpy as np
from absl import flags
from sklearn.preprocessing import Normalizer

import vpntk_jax
from experiments import probes, reporting
from experiments.feature_files import Labelled, read_features
from experiments.trials import guesses

TRAIN = flags.DEFINE_string("train", None, "Training features.", required=True)
TEST = flags.DEFINE_string("test", None, "Test features.", required=True)
EPSILON = flags.DEFINE_float("epsilon", 1.0, "The budget.")
STEP_SIZES = flags.DEFINE_list("step_sizes", "0.1,0.3,1,3,10", "Opacus's; none leaves it out.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 2048, "Opacus's expected batch size.")
MODE = flags.DEFINE_enum("mode", "ghost", ["ghost", "hooks"], "Opacus's way of clipping.")
TRIALS = flags.DEFINE_integer("trials", 3, "Runs of each.")
PREPROCESS = flags.DEFINE_boolean(
    "preprocess", True, "Centre and scale for Opacus, free of charge."
)

_BIAS_INPUT = 0.1  # As in our head.


def main() -> None:
    if STEP_SIZES.value:
        from experiments.opacus_peer import opacus_weights

    training, classes = read_features(TRAIN.value)
    test = read_features(TEST.value, classes)[0]
    passes: list[int] = []
    scaler = (probes.preparation() if PREPROCESS.value else Normalizer()).fit(training.features)

    def prepare(features: np.ndarray) -> np.ndarray:
        rows = scaler.transform(features).astype(np.float32)
        return np.pad(rows, [(0, 0), (0, 1)], constant_values=_BIAS_INPUT)

    prepared = Labelled(prepare(training.features), training.labels)
    data = vpntk_jax.open_dataset(TRAIN.value, classes=classes, unit="image")

    def ours() -> Callable[[np.ndarray], np.ndarray]:
        model = vpntk_jax.noisy_gd(data, vpntk_jax.Accountant(epsilon=EPSILON.value))
        passes.extend(s.count for s in model.privacy.mechanisms if s.name == "gradients")
        return functools.partial(guesses, model)

    def theirs(step_size: float) -> Callable[[np.ndarray], np.ndarray]:
        weights = opacus_weights(
            prepared,
            EPSILON.value,
            passes=passes[0],
            step_size=step_size,
            batch_size=BATCH_SIZE.value,
            mode=MODE.value,
        )
        return lambda features: (prepare(features) @ weights.T).argmax(axis=1)

    def row(method: str, learn: Callable[[], Callable[[np.ndarray], np.ndarray]]) -> reporting.Row:
        scores, seconds = [], []
        for _ in range(TRIALS.value):
            start, guess = time.perf_counter(), learn()
            seconds.append(time.perf_counter() - start)
            scores.append(np.mean(guess(test.features) == test.labels))
        times = {"first run's seconds": seconds[0], "fastest": min(seconds)}
        return {"method": method, "passes": passes[0], **reporting.spread(scores), **times}

    rows = [row("NoisyGD", ours)]
    rows += [
        row(f"Opacus, step {s}", functools.partial(theirs, float(s))) for s in STEP_SIZES.value
    ]
    reporting.write_table("benchmark_opacus", rows)


if __name__ == "__main__":
    reporting.run(main)
