import numpy as np
import pytest
from PIL import Image

import vpntk_jax

_SMALL_BACKBONE = "--backbone=resnet18 --input_size=32"


def test_the_classifier_is_scored_beside_its_ceiling_and_forecast(run, features):
    options = f"--train={features} --test={features} --epsilons=1 --trials=1 --full_sizes=6000"
    (row,) = run(f"classifier_accuracy --seed=0 {options}", "classifier_accuracy")
    scores = [row[name] for name in ("accuracy", "no privacy", "with the whole set's noise")]
    assert min(map(float, scores)) > 0.9


def test_both_units_are_scored(run, features):
    rows = run(
        f"per_person --train={features} --test={features} --epsilons=1 --trials=1", "per_person"
    )
    assert [row["unit"] for row in rows] == ["image", "person"]
    assert min(float(row["accuracy"]) for row in rows) > 0.9


@pytest.mark.parametrize("step_sizes", ["", "1"])
def test_the_opacus_benchmark_scores_each_side(run, features, step_sizes):
    if step_sizes:
        pytest.importorskip("opacus", reason="Opacus is in the `benchmark` extra")
    options = f"--test={features} --trials=1 --step_sizes={step_sizes}"
    rows = run(f"benchmark_opacus --train={features} {options}", "benchmark_opacus")
    assert len(rows) == 1 + bool(step_sizes)
    assert min(float(row["accuracy"]) for row in rows) > 0.9


def test_patients_who_are_also_in_train_are_scored_apart(run, stripes, resnet, tmp_path):
    """Of the 15 images of test/, the first 5 are of patients in train/."""
    for split, rows in [("train", range(0, 150, 3)), ("test", range(1, 150, 10))]:
        for number, row in enumerate(rows, start=45 if split == "test" else 0):
            (folder := tmp_path / split / stripes[1][row]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(stripes[0][row]).save(folder / f"person{number}_virus.png")
    options = f"--features={tmp_path}/kept --classes=across,down --epsilon=50 --trials=1"
    rows = run(f"chest_xrays --data={tmp_path} {options} {_SMALL_BACKBONE}", "chest_xrays")
    assert [row["images"] for row in rows] == ["15", "15", "10", "10"]
    assert [row["model"] for row in rows[:2]] == ["no privacy", "per patient"]
    assert min(float(row["auc"]) for row in rows) > 0.8


def test_extracted_features_keep_their_labels(run, photos, resnet, tmp_path):
    run(f"extract_features --data={photos} --name=f --backbone=resnet18 --input_size=32 --sample=9")
    with np.load(tmp_path / "f.npz") as saved:
        assert saved["features"].shape == (9, 512)
        assert set(saved["labels"]) == {"across", "down"}


def test_separate_runs_share_the_joint_runs_budget(run, celeba, resnet, monkeypatch, tmp_path):
    claims, noisy_gd = [], vpntk_jax.noisy_gd

    def watched(*arguments):
        model = noisy_gd(*arguments)
        claims.append(model.privacy)
        return model

    monkeypatch.setattr(vpntk_jax, "noisy_gd", watched)
    options = f"--features={tmp_path}/kept --trials=1 {_SMALL_BACKBONE}"
    rows = run(f"celeba_attributes --celeba={celeba} {options}", "celeba_attributes")
    assert [row["model"] for row in rows] == ["no privacy", "one run", "a run for each attribute"]
    assert float(rows[0]["auc"]) == 1
    joint, *separate = claims
    assert joint.epsilon == pytest.approx(1)
    assert [claim.rho for claim in separate] == pytest.approx([joint.rho / 4] * 4)
    assert {claim.unit for claim in claims} == {"person"}
