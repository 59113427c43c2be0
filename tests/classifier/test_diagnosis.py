import itertools
import json

import chex
import numpy as np
import pytest
import scipy.stats
from PIL import Image

import vpntk_jax
from experiments import simulator
from vpntk_jax.classifier.diagnosis.collapse import measure_collapse, nearest_etf


def test_a_turned_scaled_and_moved_frame_has_no_shift():
    corners = simulator.simplex_etf(5, 12) @ scipy.stats.ortho_group.rvs(12, random_state=0)
    collapse = measure_collapse(7 * corners.repeat(3, 0) + 2, np.arange(5).repeat(3))
    measures = [collapse.betas.max(), collapse.within_class_variation, collapse.norm_variation]
    chex.assert_trees_all_close(
        np.array([*measures, collapse.angle_deviation]), np.zeros(4), atol=1e-9
    )
    assert collapse.offset == pytest.approx(2 * 12**0.5 / 7)


def test_the_nearest_etf_is_an_etf_even_for_degenerate_means():
    means = np.outer([-2.0, -1, 1, 2], np.ones(6))
    frame = nearest_etf(means)
    chex.assert_trees_all_close(frame @ frame.T, (4 * np.eye(4) - 1) / 3, atol=1e-9)


def test_a_known_shift_is_recovered():
    scenario = simulator.Scenario(classes=4, dimension=50, per_class=4000, beta=0.05)
    collapse = measure_collapse(*simulator.training_set(scenario, np.random.default_rng(0)))
    assert np.median(collapse.betas) == pytest.approx(0.05, rel=0.06)
    assert collapse.square_shift == pytest.approx(0.05**2 * 50, rel=0.02)
    # Σ_between is 1/(K − 1) on K − 1 axes, and Σ_within is β² on each.
    assert collapse.within_class_variation == pytest.approx(0.05**2 * 9 / 4, rel=0.05)


def test_the_adversary_is_the_worst_shift():
    scenario = simulator.Scenario(
        classes=3, dimension=4, per_class=1, shift="adversarial", beta=0.1
    )
    random = np.random.default_rng(0)
    weights, features = random.normal(size=(3, 4)), random.normal(size=(300, 4))
    labels = (features @ weights.T).argmax(axis=1)
    shifts = np.array(list(itertools.product([-0.1, 0.1], repeat=4)))
    fooled = (((features + shifts[:, None]) @ weights.T).argmax(axis=-1) != labels).any(axis=0)
    assert simulator.head_error(scenario, weights, features, labels) == fooled.mean() > 0


def test_a_diagnosis_forecasts_and_says_everywhere_that_it_is_not_private(clusters, tmp_path):
    labels = np.where(clusters[1] == "ant", "$\\ant{$", clusters[1])
    result = vpntk_jax.diagnose((clusters[0][:300], labels[:300]), examples=600, out=tmp_path)
    assert json.loads((tmp_path / "diagnosis.json").read_text()) == result
    assert result["private"] is False
    assert len(result["beta_by_class"]) == 3
    errors = [point["error"] for point in result["forecast"]["by_epsilon"]]
    assert errors[0] > errors[-1] + 0.02
    assert result["forecast"]["expected_error"] < 0.05
    assert all(b"NOT PRIVATE" in path.read_bytes() for path in tmp_path.iterdir())
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.iterdir())
    assert Image.open(tmp_path / "diagnosis.png").width > 1000


def test_a_class_too_small_to_diagnose_is_named(clusters):
    with pytest.raises(vpntk_jax.InputError, match="4 examples a class: cat"):
        vpntk_jax.diagnose((clusters[0][:11], clusters[1][:11]))


@pytest.mark.parametrize("name", ["diagnosis.json", "diagnosis.txt", "diagnosis.png"])
def test_a_users_own_file_is_not_replaced(clusters, tmp_path, name):
    (tmp_path / name).write_text("notes")
    with pytest.raises(vpntk_jax.InputError, match="will not be replaced"):
        vpntk_jax.diagnose(clusters, out=tmp_path)
    assert (tmp_path / name).read_text() == "notes"


def test_several_labels_are_refused_with_a_way_out(clusters):
    with pytest.raises(vpntk_jax.InputError, match="name one finding"):
        vpntk_jax.diagnose((clusters[0], np.ones((1500, 2))), multi_label=True)
