import numpy as np
import pytest


def column(rows, name):
    return [float(row[name]) for row in rows]


def test_one_step_meets_its_formula(run, tmp_path):
    for row in run("dimension --dimensions=10 --draws=400 --trials=1", "dimension_formula"):
        assert float(row["measured"]) == pytest.approx(float(row["formula"]), abs=0.025)
    table = (tmp_path / "dimension_error.csv").read_text("utf-8")
    assert "perfect collapse,GD,10,0.0" in table
    assert (tmp_path / "dimension_size.png").read_bytes().startswith(b"\x89PNG")


def test_subtracting_the_mean_cures_an_offset(run):
    options = "--offsets=100 --imbalances=1 --examples=1000 --trials=1"
    none, *cured = column(run(f"mean_subtraction {options}", "mean_subtraction"), "error")
    assert none > 0.5 and len(cured) == 2 and max(cured) < none


def test_a_public_pca_helps_if_it_is_of_the_same_domain(run, tmp_path):
    """The files have the simulation's shape, so that all runs share their compiled programs."""
    labels = np.arange(1000) % 10
    features = np.eye(100)[labels] + np.random.default_rng(0).normal(0, 0.1, (1000, 100))
    np.savez(own := tmp_path / "own.npz", features=features, labels=labels)
    np.savez(other := tmp_path / "other.npz", features=features[:, ::-1], labels=labels)
    options = "--sizes=500 --components=9 --dimensions=100 --width=100 --trials=1"
    rows = run(f"pca --train={own} --test={own} --other={other} {options}", "pca")
    assert [row["PCA"] for row in rows[4:]] == [
        "none",
        "public",
        "public, another domain",
        "private",
    ]
    for _, public, foreign, _ in np.reshape(column(rows, "error"), (2, 4)):
        assert public < 0.1 < foreign


def test_the_shift_of_clusters_is_their_spread(run, features):
    options = f"--features={features.parent} --data=a --backbones=b --sample=600"
    (row,) = run(f"feature_shift {options}", "feature_shift")
    # 24 coordinates of variance 0.25, around corners at a square distance of 6 from their centre.
    assert float(row["square ℓ2 shift"]) == pytest.approx(1, abs=0.1)
    assert max(float(row["probe error"]), float(row["error at ε = 1"])) < 0.1
