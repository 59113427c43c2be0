"""Experiment 1: the feature shift β of each backbone, on a sample of each data set."""

import itertools
import pathlib

import numpy as np
from absl import flags
from sklearn.model_selection import StratifiedKFold

from experiments import probes, reporting
from experiments.feature_files import Labelled, read_features
from experiments.trials import as_if_larger, guesses
from vpntk_jax import measure_collapse

FEATURES = flags.DEFINE_string("features", "runs/experiments", "Holds DATA_BACKBONE.npz files.")
DATA = flags.DEFINE_list("data", "cifar10,eurosat", "The data sets' names.")
BACKBONES = flags.DEFINE_list("backbones", "vit_b16,resnet50,dinov2_small", "The backbones.")
SAMPLE = flags.DEFINE_integer("sample", 1000, "Rows to take from each file.")


def held_out_errors(features: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """By four-fold cross-validation, with the noise that the whole sample would get."""
    by_probe, by_noisy_gd = np.empty_like(labels), np.empty_like(labels)
    folds = StratifiedKFold(4, shuffle=True, random_state=reporting.SEED.value)
    for seen, unseen in folds.split(features, labels):
        training = Labelled(features[seen], labels[seen])
        by_probe[unseen] = probes.probe(*training).predict(features[unseen])
        classifier = as_if_larger(training.as_sensitive(), 1, len(labels) / len(seen))
        by_noisy_gd[unseen] = guesses(classifier, features[unseen])
    return {
        "probe error": np.mean(by_probe != labels),
        "error at ε = 1": np.mean(by_noisy_gd != labels),
    }


def main() -> None:
    rows, quantiles, seed = [], [], reporting.SEED.value
    for data, backbone in itertools.product(DATA.value, BACKBONES.value):
        path = pathlib.Path(FEATURES.value) / f"{data}_{backbone}.npz"
        features, labels = read_features(path)[0].shuffled_split(SAMPLE.value, seed)[0]
        collapse, width = measure_collapse(features, labels), features.shape[1]
        beta, names = float(np.median(collapse.betas)), {"data": data, "backbone": backbone}
        measures = {
            "p": width,
            "median β": beta,
            "max β": float(collapse.betas.max()),
            "β²p": beta**2 * width,
            "square ℓ2 shift": collapse.square_shift,
            "NC1": collapse.within_class_variation,
        }
        rows.append(names | measures | held_out_errors(features, labels))
        quantiles += [
            names | {"share of images": share, "β": np.quantile(collapse.betas, share)}
            for share in np.linspace(0, 1, 41)
        ]
    reporting.write_table("feature_shift", rows)
    reporting.write_plot(
        "feature_shift",
        quantiles,
        x="β",
        y="share of images",
        line="backbone",
        panel="data",
        log="",
    )


if __name__ == "__main__":
    reporting.run(main)
