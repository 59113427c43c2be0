"""Whole runs with each kind of generator, prompt site and size."""

import pathlib
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.models.generators.loading import load_generator
from vpntk_jax.synthesis.parameters import parameters_in
from vpntk_jax.synthesis.pool.synthesiser import Selected
from vpntk_jax.synthesis.prompts.mapping import _images, starting_prompts

SHADES = {"epsilon": 10, "classes": ["dark", "light"], "ledger": "none", "method": "dp_merf"}


@pytest.fixture(scope="module")
def shades():
    """Dark and light images that are not square."""
    levels = np.random.default_rng(0).integers(40, size=(200, 12, 20, 3)) + 50
    levels[100:] += 120
    return levels.astype(np.uint8), np.array(["dark", "light"]).repeat(100)


@pytest.fixture(scope="module")
def cheap_release(shades, resnet, tmp_path_factory):
    return vpntk_jax.release(shades, out=tmp_path_factory.mktemp("release"), **SHADES)


@pytest.fixture(scope="module")
def documented(cheap_release, tmp_path_factory):
    """Runs the example of docs/generators.md, and returns its names."""
    page = (pathlib.Path(__file__).parents[2] / "docs" / "generators.md").read_text("utf-8")
    folder, names = tmp_path_factory.mktemp("example"), {}
    shutil.copytree(cheap_release.parent, folder / "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names | {"run": folder / "run"}


def contrast(images):
    dark, light = (
        np.mean([Image.open(p) for p in (images / c).iterdir()]) for c in ("dark", "light")
    )
    return light - dark


def test_the_documented_generator_learns_the_classes(documented):
    assert contrast(documented["run"] / "images") > 60


def test_sampling_needs_the_very_same_generator(documented, tmp_path):
    for generator, cause in [(None, "pass it as"), ("plain32", "another generator"), (3, "pytree")]:
        with pytest.raises(InputError, match=cause):
            vpntk_jax.sample(documented["run"], out=tmp_path, generator=generator)


@pytest.mark.parametrize(("site", "loss"), [("pixel", "mixed"), ("latent", "cosine")])
def test_a_site_trains_its_own_prompts_alone(documented, cheap_release, site, loss, tmp_path):
    generator, tuning = documented["generator"], {"site": site, "loss": loss, "alpha": 1e-5}
    path = vpntk_jax.fit(
        cheap_release, out=tmp_path, generator=generator, steps=60, kappa=2, **tuning
    )
    latent, shared = parameters_in(load_fitted(path).arrays)
    assert not any(prompt.any() for prompt in shared.values())
    assert latent["shift"].any() == (site == "latent")
    assert contrast(vpntk_jax.sample(path, out=tmp_path, count=40, generator=generator)) > 30


def test_a_learned_mapping_starts_each_class_at_its_own_conditions():
    generator = load_generator("instance64", 32)

    def brightness(pixels):
        return np.outer(pixels.mean(axis=(1, 2, 3)), [-0.1, 0.1])

    prompts = starting_prompts(generator, 2, 3, brightness, 0)
    images = [_images(generator, np.asarray(modes), 3) for modes in prompts.latent["modes"]]
    assert images[1].mean() > images[0].mean() + 30


def test_high_resolution_from_images_that_are_not_square(shades, resnet, generator, tmp_path):
    options = {"generator": generator, "size": 128, "steps": 2, "images_per_step": 4, "count": 2}
    images = vpntk_jax.synthesize(shades, out=tmp_path, **SHADES, **options)
    assert [Image.open(path).size for path in images.glob("*/*.png")] == [(128, 128)] * 2
    assert load_fitted(tmp_path / "prompts.safetensors").arrays["shared/doubling.0"].any()


def test_the_papers_method_gives_features_that_a_probe_learns_from(stripes, resnet, tmp_path):
    private, held = ((stripes[0][i::2], stripes[1][i::2]) for i in (0, 1))
    options = {"method": "paper", "generator": "plain32", "steps": 30, "images_per_step": 8}
    options |= {"classes": ["across", "down"], "ledger": "none"}
    features = vpntk_jax.synthesize(
        private, epsilon=300, out=tmp_path, count=128, holdout=held, **options
    )
    assert features == tmp_path / "features.npz"
    assert not (tmp_path / "images").exists()
    scores = vpntk_jax.evaluate(features, held)
    assert scores["accuracy"] > 0.8
    assert "linear probe" in scores["model"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("change no pixel", "replacing one image", "size, 75"))
    assert float(re.search(r"([\d.]+)% for a classifier", page)[1]) == pytest.approx(
        100 * scores["accuracy"], abs=6
    )


def test_a_pool_is_sorted_weighted_and_declared_public(finished_run, write_folder, tmp_path):
    random = np.random.default_rng(1)
    lines = random.integers(200, size=(60, 16, 1, 3)) + random.integers(56, size=(60, 16, 16, 3))
    lines[20:40] = lines[20:40].swapaxes(1, 2).copy()
    lines[40:] = random.integers(256, size=(20, 1, 1, 3))
    pool = write_folder(tmp_path / "pool", lines.astype(np.uint8), ["any"] * 60)
    fitted = vpntk_jax.fit(finished_run, out=tmp_path / "run", generator=f"pool:{pool}")
    labels, weights = Selected.load(load_fitted(fitted).arrays).selection
    truth = np.arange(60) // 20
    assert weights[labels == truth].sum() > 1.9  # Of one for each class.
    images = vpntk_jax.sample(fitted, out=fitted.parent, count=10)
    assert len({picture.tobytes() for picture in open_images(images).pictures()}) == 10
    assert "public images" in (fitted.parent / "report.html").read_text("utf-8")
    for file in fitted.parent.rglob("*.*"):
        assert tmp_path.name.encode() not in file.read_bytes()
    pool = pool.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"\(pool:pool\) is not to be found"):
        vpntk_jax.sample(fitted, out=fitted.parent)
    vpntk_jax.sample(fitted, out=fitted.parent, count=2, generator=f"pool:{pool}")
    Image.new("RGB", (16, 16)).save(min(pool.rglob("*.png")))
    with pytest.raises(InputError, match="another generator"):
        vpntk_jax.sample(fitted, out=fitted.parent)
