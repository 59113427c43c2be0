"""What every synthesiser must do, and what the refiner must do besides."""

import dataclasses

import chex
import jax
import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax.disk import storage
from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.files.release import read_release
from vpntk_jax.synthesis import fitting, resuming
from vpntk_jax.synthesis.choice import SYNTHESISERS, open_generator
from vpntk_jax.synthesis.protocol import Order
from vpntk_jax.synthesis.refiner.synthesiser import Layouts, first_parameters

SHORT = {"steps": 12, "images_per_step": 8}


@pytest.fixture(scope="module")
def run(scans, resnet, tmp_path_factory):
    """With default flags, but for its length."""
    out = tmp_path_factory.mktemp("scans")
    vpntk_jax.synthesize(scans, epsilon=10, out=out, count=40, **SHORT)
    return out


@pytest.fixture(scope="module", params=SYNTHESISERS)
def fitted(request, run, photos, tmp_path_factory):
    flags = {
        "structure": {},
        "both": {"generator": "both"},
        "prompts": {"generator": "plain32"},
        "features": {"site": "feature"},
        "pool": {"generator": f"pool:{photos}"},
    }[request.param]
    found = load_fitted(vpntk_jax.fit(run, out=tmp_path_factory.mktemp("fit"), **SHORT, **flags))
    assert found.synthesiser == request.param
    return found


def samples_of(fitted, seed=0):
    source, _ = open_generator(fitted.generator, fitted.size, fitted.channels, fitted.groups)
    order = Order(fitted, source, None, np.array([3, 4]), seed, None)
    return list(SYNTHESISERS[fitted.synthesiser].load(fitted.arrays).sample(order))


def test_what_is_stored_loads_whole(fitted):
    again = SYNTHESISERS[fitted.synthesiser].load(fitted.arrays).store()
    chex.assert_trees_all_equal(jax.device_get(again), dict(fitted.arrays))


def test_samples_fill_the_order_and_follow_the_seed(fitted):
    first, again, other = samples_of(fitted), samples_of(fitted), samples_of(fitted, seed=1)
    assert sorted(sample.label for sample in first) == [0] * 3 + [1] * 4
    shape = (512,) if SYNTHESISERS[fitted.synthesiser].gives == "features" else (32, 32, 3)
    assert {sample.pixels.shape for sample in first} == {shape}
    chex.assert_trees_all_equal(first, again)
    assert any((a.pixels != b.pixels).any() for a, b in zip(first, other, strict=True))


def test_scans_get_the_structure_stay_grey_and_show_their_class(run, scans, tmp_path):
    assert "released structure" in (run / "report.html").read_text("utf-8")
    # The shortest fit that a default gives. A dozen steps end in the warm-up, with a higher loss.
    vpntk_jax.fit(run, out=tmp_path, **SHORT | {"steps": 120})
    images = vpntk_jax.sample(tmp_path, out=tmp_path, count=40)
    for name in ("clear", "spot"):
        made = np.stack([Image.open(path) for path in (images / name).iterdir()])
        assert np.ptp(made, axis=-1).max() == 0
        own, other = (
            np.corrcoef(made.mean(axis=(0, 3)).ravel(), scans[0][rows].mean(axis=0).ravel())[0, 1]
            for rows in (scans[1] == name, scans[1] != name)
        )
        assert own > max(other, 0.95)


def test_a_killed_refiner_resumes_to_the_same_weights(run, tmp_path, monkeypatch):
    taken, step = [], fitting.step

    def dying_step(problem, state, settings):
        taken.append(int(state.step))
        if len(taken) == 6:
            raise KeyboardInterrupt
        return step(problem, state, settings)

    monkeypatch.setattr(resuming, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(fitting, "step", dying_step)
    with pytest.raises(KeyboardInterrupt):
        vpntk_jax.fit(run, out=tmp_path, **SHORT)
    path = vpntk_jax.fit(run, out=tmp_path, **SHORT)
    assert taken == [*range(6), *range(5, 12)]
    assert path.read_bytes() == (run / path.name).read_bytes()
    assert not list(tmp_path.glob("*checkpoint*"))


@pytest.mark.parametrize("size", [64, 128, 256])
def test_the_refiner_paints_at_every_size(run, size):
    structure = read_release(storage.load(run / "release.safetensors", "release")).layout.structure
    painter = Layouts(structure._replace(templates=np.zeros((2, 64, 64, 1), "f")), size, 3)
    weights = first_parameters(painter, 2, 0)
    images, _ = jax.eval_shape(Layouts.paint, painter, weights, jax.random.key(0), np.arange(2))
    assert images.shape == (2, size, size, 3)


def test_findings_are_sampled_with_their_own_chances(run):
    fitted = load_fitted(run / "prompts.safetensors")
    one_finding = dataclasses.replace(fitted, classes=("spot",), multi_label=True)

    def scorer(pixels):
        return np.log(np.linspace([0.9, 0.1], [0.1, 0.9], len(pixels)))

    order = Order(one_finding, None, scorer, np.array([4, 4]), 0, None)
    samples = list(SYNTHESISERS["structure"].load(fitted.arrays).sample(order))
    assert len(samples) == 8
    assert all(sample.findings == (sample.probabilities > 0.5) for sample in samples)
