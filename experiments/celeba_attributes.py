"""All of CelebA's attributes for one spend that protects each person, against a probe without
privacy, and against a separate run for each attribute with an equal share of the budget."""

import pathlib

import numpy as np
from absl import flags

import vpntk_jax
from experiments import probes, reporting
from experiments.trials import rho_of

CELEBA = flags.DEFINE_string("celeba", None, "CelebA, with its identities.", required=True)
FEATURES = flags.DEFINE_string(
    "features", None, "A folder that keeps one backbone's features between runs.", required=True
)
SPLIT = flags.DEFINE_string("split", "test", "To score on. Choose settings on validation alone.")
BACKBONE = flags.DEFINE_string("backbone", "dinov2_small", "Its pooled features are used.")
INPUT_SIZE = flags.DEFINE_integer("input_size", None, "Its input in pixels.")
EPSILON = flags.DEFINE_float("epsilon", 1, "The budget for all attributes together.")
TRIALS = flags.DEFINE_integer("trials", 3, "Joint runs. The separate ones are made once.")


def opened(split: str) -> tuple[vpntk_jax.PublicData, np.ndarray]:
    """With its features."""
    data = vpntk_jax.PublicData(
        CELEBA.value, split=split, multi_label=True, person_column="identity"
    )
    if not (path := pathlib.Path(FEATURES.value, f"{split}.npy")).exists():
        with reporting.whole_file(path) as draft:
            np.save(draft, data.features(BACKBONE.value, INPUT_SIZE.value))
    if len(features := np.load(path)) != len(data):
        raise vpntk_jax.InputError(f"{path} is of other images; choose another --features")
    return data, features


def main() -> None:
    (training, features), (scored, unseen) = opened("train"), opened(SPLIT.value)
    rho, persons, truth = rho_of(EPSILON.value), training.persons, training.labels

    def answers(data: vpntk_jax.Dataset, rho: float) -> probes.Answers:
        model = vpntk_jax.noisy_gd(data, vpntk_jax.Accountant(rho=rho))
        return probes.Answers(model.probabilities(unseen), model.decisions(unseen))

    def separately() -> probes.Answers:
        """A two-class run for each attribute. Their ρ add up to that of the joint run."""
        each = (
            vpntk_jax.Dataset(features, y, classes=["0", "1"], persons=persons) for y in truth.T
        )
        runs = [answers(data, rho / truth.shape[1]) for data in each]
        return probes.Answers(*(np.stack(part, 1)[..., 1] for part in zip(*runs, strict=True)))

    joint = vpntk_jax.Dataset(
        features, truth, classes=training.classes, persons=persons, multi_label=True
    )
    found = {
        "no privacy": [probes.without_privacy(features, truth, unseen)],
        "one run": [answers(joint, rho) for _ in range(TRIALS.value)],
        "a run for each attribute": [separately()],
    }
    rows = [{"model": name} | probes.summary(scored.labels, runs) for name, runs in found.items()]
    reporting.write_table("celeba_attributes", rows)


if __name__ == "__main__":
    reporting.run(main)
