import json

import numpy as np
import pytest

import vpntk_jax
from tests.pages import Page
from vpntk_jax import Classifier, combine

GROUPS = ["<b>F", "M", "rare"]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """Two sites' classifiers; the first has an operating point, and subgroups in its holdout."""
    folder, random = tmp_path_factory.mktemp("sites"), np.random.default_rng(0)
    ill, sex = np.arange(1200) % 2, np.array(GROUPS).repeat([700, 499, 1])
    for name in ("a", "b", "held"):
        features = (random.normal(size=(1200, 8)) + ill[:, None]).astype(np.float32)
        labels = np.array(["normal", "ill"])[ill]
        np.savez(folder / f"{name}.npz", features=features, labels=labels, sex=sex)
    held = {"holdout": folder / "held.npz", "group_column": "sex", "groups": GROUPS}
    for name, more in (("a", held | {"sensitivity": 0.95}), ("b", {})):
        terms = {"classes": ["ill", "normal"], "epsilon": 2, "title": f"Ward {name}"} | more
        vpntk_jax.train(folder / f"{name}.npz", out=folder / name, ledger="none", **terms)
    return folder


def test_the_page_gives_the_stored_operating_point_with_its_uncertainty(sites):
    point, text = Classifier.load(sites / "a").operating_point, Page(sites / "a/report.html").text
    assert "Set to find 95.0% of “ill”" in text
    for found in (point.sensitivity, point.specificity):
        assert "{:.1%} (95% interval: {:.1%} to {:.1%})".format(*found) in text
    assert "marks images that are not like" in text
    assert "Was each row computed from one image" in text


def test_the_section_on_bias_has_each_groups_figures(sites):
    groups = json.loads((sites / "a/holdout.json").read_text())["groups"]["scores"]
    bias = Page(sites / "a/report.html").text.partition("Bias:")[2]
    for name in GROUPS[:2]:
        row = "{noised_size:,.0f} {accuracy:.1%} ± {noise_stddev:.1%} {sensitivity:.1%} ±"
        assert f"{name} {row.format(**groups[name])}" in bias
    assert "– – –" in bias
    assert "share of “ill”" in bias
    assert "No subgroup was measured" in Page(sites / "b/report.html").text


@pytest.mark.parametrize(("disjoint", "epsilon"), [(True, 2), (False, 2.954)])
def test_a_combined_classifier_is_checked_and_packed_with_its_sites(sites, disjoint, epsilon):
    out = combine([sites / "a", sites / "b"], out=sites / str(disjoint), disjoint=disjoint).parent
    text = Page(out / "report.html").text
    assert all(fact in text for fact in ("1 Ward a", "2 Ward b", f"ε = {epsilon} ", "None was set"))
    assert vpntk_jax.budget(run=out)["recomputed_epsilon"] == pytest.approx(epsilon, abs=1e-3)
    assert vpntk_jax.pack(out, out=out.with_suffix(".zip")).exists()
