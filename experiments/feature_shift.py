"""Experiment 1: the feature shift β of each backbone, on a sample of each data set."""

import itertools
import pathlib

import numpy as np
from absl import flags

from experiments import reporting
from experiments.feature_files import read_features
from vpntk_jax.auditing.rehearsal import rehearsal
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.diagnosis import forecast
from vpntk_jax.diagnosis.collapse import measure_collapse
from vpntk_jax.evaluation.probe import linear_probe
from vpntk_jax.privacy.budget import make_budget

FEATURES = flags.DEFINE_string("features", "runs/experiments", "Holds DATA_BACKBONE.npz files.")
DATA = flags.DEFINE_list("data", "cifar10,eurosat", "The data sets' names.")
BACKBONES = flags.DEFINE_list("backbones", "vit_b16,resnet50,dinov2_small", "The backbones.")
SAMPLE = flags.DEFINE_integer("sample", 1000, "Rows to take from each file.")


def main() -> None:
    rows, quantiles, seed = [], [], reporting.SEED.value
    learners = {
        "probe error": linear_probe,
        "error at ε = 1": rehearsal(make_budget(epsilon=1), SAMPLE.value, Remedies(), seed),
    }
    for data, backbone in itertools.product(DATA.value, BACKBONES.value):
        path = pathlib.Path(FEATURES.value) / f"{data}_{backbone}.npz"
        features, labels = read_features(str(path))[0].shuffled_split(SAMPLE.value, seed)[0]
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
        for name, learn in learners.items():
            guesses = forecast.held_out_guesses(learn, features, labels, seed)
            measures[name] = np.mean(guesses != labels)
        rows.append(names | measures)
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
