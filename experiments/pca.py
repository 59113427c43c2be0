"""Experiment 3: error with and without PCA, by components, on simulated and real features."""

from collections.abc import Iterator, Mapping

import numpy as np
from absl import flags

from experiments import reporting
from experiments.feature_files import Labelled, read_features
from experiments.simulator import Scenario, features_of
from experiments.trials import balanced_error, simulated
from vpntk_jax import ClassifierConfig

TRAIN = flags.DEFINE_string(
    "train", None, "Features to split into sensitive and public.", required=True
)
TEST = flags.DEFINE_string("test", None, "Features to score on.", required=True)
OTHER = flags.DEFINE_string("other", None, "Public features of another domain.", required=True)
SIZES = flags.DEFINE_list("sizes", "500,5000", "Sizes of the real sensitive set.")
COMPONENTS = flags.DEFINE_list("components", "4,9,16,32,64,128", "Numbers of components.")
DIMENSIONS = flags.DEFINE_list("dimensions", "10,100,1000,10000", "Simulated values of p.")
WIDTH = flags.DEFINE_integer("width", 1000, "The simulated p at which the components vary.")
TRIALS = flags.DEFINE_integer("trials", 3, "Runs for each error.")

_CLASSES, _PUBLIC_SIZE = 10, 2000


def error_of(
    training: Labelled, test: Labelled, pca: int | None, public: np.ndarray | None
) -> float:
    config, public = ClassifierConfig(pca=pca), public if pca else None
    return balanced_error(training, test, config, TRIALS.value, public)


def component_rows(
    title: str, training: Labelled, test: Labelled, publics: Mapping[str, np.ndarray]
) -> Iterator[reporting.Row]:
    without = error_of(training, test, None, None)
    for components in map(int, COMPONENTS.value):
        row = {"features": title, "components": components}
        yield row | {"PCA": "none", "error": without}
        for name, public in {**publics, "private": None}.items():
            yield row | {"PCA": name, "error": error_of(training, test, components, public)}


def simulated_case(p: int, random: np.random.Generator) -> tuple[Labelled, Labelled, np.ndarray]:
    scenario = Scenario(classes=_CLASSES, dimension=p, per_class=50, beta=0.1)
    public = features_of(scenario, np.arange(_PUBLIC_SIZE) % _CLASSES, random)
    return *simulated(scenario, random), public


def main() -> None:
    random, by_dimension = np.random.default_rng(reporting.SEED.value), []
    for p in map(int, DIMENSIONS.value):
        training, test, public = simulated_case(p, random)
        for name, pca in (("none", None), ("public, 9 components", _CLASSES - 1)):
            error = error_of(training, test, pca, public)
            by_dimension.append(
                {"features": "random, β = 0.1", "p": p, "PCA": name, "error": error}
            )
    reporting.write_table("pca_dimension", by_dimension)
    reporting.write_plot(
        "pca_dimension", by_dimension, x="p", y="error", line="PCA", panel="features"
    )

    training, test, public = simulated_case(WIDTH.value, random)
    # Reversing the coordinates gives a frame in another subspace.
    publics = {"public": public, "public, another domain": public[:, ::-1]}
    title = f"simulated, p = {WIDTH.value:,}, 500 examples"
    rows = list(component_rows(title, training, test, publics))
    real, classes = read_features(TRAIN.value)
    test, seed = read_features(TEST.value, classes)[0], reporting.SEED.value
    same, rest = real.shuffled_split(min(_PUBLIC_SIZE, len(real.labels) // 2), seed)
    other = read_features(OTHER.value)[0].shuffled_split(_PUBLIC_SIZE, seed)[0]
    publics = dict(zip(publics, (same.features, other.features), strict=True))
    for size in map(int, SIZES.value):
        training = rest.shuffled_split(size, seed)[0]
        rows += component_rows(f"real, {size:,} examples", training, test, publics)
    reporting.write_table("pca", rows)
    reporting.write_plot("pca", rows, x="components", y="error", line="PCA", panel="features")


if __name__ == "__main__":
    reporting.run(main)
