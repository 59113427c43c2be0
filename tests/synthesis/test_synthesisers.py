"""The refiner in whole runs, and stored runs that hold prompts too."""

import dataclasses

import jax
import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax.core.synthesis import FitConfig, fitted_of, prompt_fit
from vpntk_jax.files.prompts import load_fitted, save_fitted
from vpntk_jax.synthesis.choice import SYNTHESISERS
from vpntk_jax.synthesis.layouts import Structures
from vpntk_jax.synthesis.protocol import Order
from vpntk_jax.synthesis.refiner.synthesiser import Refiner

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def run(scans, resnet, tmp_path_factory):
    """With default flags, but read as colour, and as short as a default can be."""
    out, classes = tmp_path_factory.mktemp("scans"), ["clear", "spot"]
    short = {"steps": 120, "images_per_step": 8, "count": 40, "size": 32, "channels": 3}
    vpntk_jax.synthesize(scans, epsilon=10, classes=classes, ledger="none", out=out, **short)
    return out


def test_scans_get_the_structure_stay_grey_and_show_their_class(run, scans):
    assert "released structure" in (run / "report.html").read_text("utf-8")
    for name in ("clear", "spot"):
        made = np.stack([Image.open(path) for path in (run / "images" / name).iterdir()])
        assert np.ptp(made, axis=-1).max() == 0
        own, other = (
            np.corrcoef(made.mean(axis=(0, 3)).ravel(), scans[0][rows].mean(axis=0).ravel())[0, 1]
            for rows in (scans[1] == name, scans[1] != name)
        )
        assert own > max(other, 0.95)


def test_a_stored_run_of_both_still_samples(run, small_release, tmp_path):
    refined = load_fitted(run / "prompts.safetensors")
    algorithm = prompt_fit(small_release(), config=FitConfig(mapping="random"))
    arrays = refined.arrays | fitted_of(algorithm, algorithm.init(KEY), np.zeros(0)).arrays
    made = {"generator": "plain32", "fit": refined.fit | {"generator": "plain32"}, "arrays": arrays}
    both = dataclasses.replace(refined, synthesiser="both", **made)
    save_fitted(tmp_path / "both.safetensors", both)
    images = vpntk_jax.sample(tmp_path / "both.safetensors", out=tmp_path / "out", count=8)
    is_grey = [np.ptp(Image.open(path), axis=-1).max() == 0 for path in images.glob("*/*.png")]
    assert sorted(is_grey) == [False] * 4 + [True] * 4


@pytest.mark.parametrize("size", [64, 128, 256])
def test_the_refiner_paints_at_every_size(small_release, size):
    structure = small_release().layout.structure
    structure = structure._replace(templates=np.zeros((2, 64, 64, 1), "f"))
    layouts = Refiner(Structures((structure,), np.arange(2)[None], np.ones((1, 2))), 2, size, 3)
    weights = jax.eval_shape(layouts.start, KEY)
    images, _ = jax.eval_shape(Refiner.paint, layouts, weights, KEY, np.arange(2))
    assert images.shape == (2, size, size, 3)


@pytest.mark.parametrize(("kind", "drawn"), [("structure", 12), ("prompts", 24)])
def test_samples_are_the_surest_of_more_candidates(run, small_release, kind, drawn):
    fitted, source, seen = load_fitted(run / "prompts.safetensors"), None, []
    if kind == "prompts":
        algorithm = prompt_fit(small_release(), config=FitConfig(mapping="random"))
        fitted = fitted_of(algorithm, algorithm.init(KEY), np.zeros(0))
        source = algorithm.task.source

    def scorer(pixels):
        seen.extend(pixels)
        return np.linspace([9, 0], [0, 9], len(pixels))

    order = Order(fitted, source, scorer, np.array([4, 4]), 0, None)
    samples = SYNTHESISERS[kind].load(fitted.arrays).sample(order)
    assert sorted((sample.label, sample.pixels.tobytes()) for sample in samples) == sorted(
        (int(row < 0), seen[row].tobytes()) for row in range(-4, 4)
    )
    assert len(seen) == drawn


def test_findings_are_sampled_with_their_own_chances(run):
    fitted = load_fitted(run / "prompts.safetensors")
    one_finding = dataclasses.replace(fitted, classes=("spot",), multi_label=True)

    def scorer(pixels):
        return np.log(np.linspace([0.9, 0.1], [0.1, 0.9], len(pixels)))

    order = Order(one_finding, None, scorer, np.array([4, 4]), 0, None)
    samples = list(SYNTHESISERS["structure"].load(fitted.arrays).sample(order))
    assert len(samples) == 8
    assert all(sample.findings == (sample.probabilities > 0.5) for sample in samples)
