"""Files that earlier releases wrote must keep their meaning. Never regenerate the archives.

Each was made from the fixtures `clusters` and `stripes` (`scans` for version 3, and the stains of
test_painter.py for version 4), with tiny networks and coarse weights to keep it small. expected.npz
holds what its version computed.
"""

import pathlib
import shutil

import chex
import jax
import numpy as np
import pytest

import vpntk_jax
from tests.synthesis.test_painter import Backbone
from vpntk_jax.classifier.descriptors import descriptor
from vpntk_jax.classifier.labeller import scorer_of
from vpntk_jax.data.formats.pictures import to_pixels
from vpntk_jax.disk import storage
from vpntk_jax.embedding.embedder import Embedder, embed
from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.files.release import Release, read_release
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.models.generators.loading import load_generator
from vpntk_jax.privacy.clipping import bounded, total
from vpntk_jax.structure.codes import palette, values_of
from vpntk_jax.synthesis.painter.model import Painter
from vpntk_jax.synthesis.painter.synthesiser import Painted
from vpntk_jax.synthesis.parameters import parameters_in
from vpntk_jax.synthesis.prompts.model import render
from vpntk_jax.synthesis.refiner.synthesiser import Refined, Refiner


@pytest.fixture(scope="module", params=["version1.zip", "version2.zip", "version3.zip"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(pathlib.Path(__file__).with_name("stored") / request.param, folder)
    return folder, dict(np.load(folder / "expected.npz"))


def agreement(folder, images):
    """How well each class's sums agree with the embedding of `images`, by view."""
    release = read_release(storage.load(folder / "release.safetensors", "release"))
    embedder = Embedder(reload_backbone(release.backbone), release.statistics, release.networks)
    shifts = np.tile([[1, -2]], (len(images), 1))
    gradients = jax.jit(embed, static_argnums=3)(embedder, images, shifts, "fast")
    return np.stack(
        [
            np.tensordot(
                release.sums[view],
                total(bounded(gradients[view], 1.0, fill=True)).reshape(
                    release.sums[view].shape[1:]
                ),
            )
            for view in sorted(gradients)
        ]
    )


def rendered(folder):
    fitted, latents = load_fitted(folder / "prompts.safetensors"), np.eye(2, 128, dtype="f") * 9
    generator = load_generator(fitted.generator, fitted.size)
    return jax.jit(render, static_argnums=4)(
        generator, parameters_in(fitted.arrays), latents, None, fitted.channels
    )


def test_prompts_draw_the_same_images(stored, resnet, tmp_path):
    folder, expected = stored
    chex.assert_trees_all_close(rendered(folder), expected["images"], atol=1e-4)
    assert len(list(vpntk_jax.sample(folder, out=tmp_path, count=2).glob("*/*.png"))) == 2


def refined(folder):
    fitted = load_fitted(folder / "prompts.safetensors")
    refiner = Refined.load(fitted.arrays)
    layouts = Refiner(refiner.structures, fitted.groups, fitted.size, fitted.channels)
    return jax.jit(layouts.paint)(refiner.weights, jax.random.key(0), np.arange(2))[0]


@pytest.mark.parametrize("stored", ["version3.zip"], indirect=True)
def test_a_structure_and_its_refiner_draw_the_same_images(stored):
    folder, expected = stored
    chex.assert_trees_all_close(refined(folder), expected["refined"], atol=1e-3)
    release = read_release(storage.load(folder / "release.safetensors", "release"))
    copy = Refined.load(load_fitted(folder / "prompts.safetensors").arrays).structures.parts[0]
    chex.assert_trees_all_equal(jax.device_get(release.layout.structure), jax.device_get(copy))
    assert release.preparation.framing == "pad"
    assert vpntk_jax.budget(ledger=folder / "ledger.json")["spends"][0]["note"] == "for a partner"


def test_a_release_embeds_images_in_the_same_way(stored, resnet):
    folder, expected = stored
    found = agreement(folder, expected["images"])
    chex.assert_trees_all_close(found, expected["agreement"], atol=1e-2)


def labelled(folder, images):
    """By the labeller of the release, and by its copy among the prompts."""
    release = read_release(storage.load(folder / "release.safetensors", "release"))
    labellers = release.labeller, load_fitted(folder / "prompts.safetensors").labeller
    return np.stack([scorer_of(labeller, None)(to_pixels(images)) for labeller in labellers])


@pytest.mark.parametrize("stored", ["version2.zip", "version3.zip"], indirect=True)
def test_a_labeller_and_a_ledger_say_the_same(stored, resnet):
    folder, expected = stored
    chex.assert_trees_all_close(labelled(folder, expected["images"]), expected["scores"], atol=1e-2)
    ledger = vpntk_jax.budget(ledger=folder / "ledger.json")
    assert (ledger["epsilon"], ledger["unit"], len(ledger["spends"])) == (20, "image", 2)
    assert ledger["rho_spent"] == pytest.approx(2.00089 + 0.0359257, rel=1e-5)


@pytest.mark.parametrize("stored", ["version1.zip"], indirect=True)
def test_a_release_without_a_labeller_still_selects_from_a_pool(stored, resnet, photos, tmp_path):
    vpntk_jax.fit(stored[0], out=tmp_path, generator=f"pool:{photos}")
    images = vpntk_jax.sample(tmp_path, out=tmp_path, count=10)
    assert [len(list(folder.iterdir())) for folder in images.iterdir()] == [5, 5]


def test_a_classifier_predicts_the_same(stored):
    folder, expected = stored
    _, labels, probabilities = zip(*vpntk_jax.predict(folder, (np.eye(24), None)), strict=True)
    assert list(labels) == expected["labels"].tolist()
    chex.assert_trees_all_close(np.array(probabilities), expected["probabilities"], atol=1e-5)


def painted_and_coded(folder):
    """Images from the painter, and what the release makes of them."""
    release = Release.load(folder, backbone=Backbone())
    fitted, coding = load_fitted(folder / "prompts.safetensors"), release.coding
    own = Painted.load(fitted.arrays)
    painter = Painter(own.codes, own.rows, own.shares, fitted.size, fitted.channels, own.turnable)
    paint = jax.jit(Painter.paint)
    images, (drawn,), *_ = paint(painter, own.weights, jax.random.key(0), np.arange(2))
    described = jax.jit(descriptor)(reload_backbone(coding.backbone, Backbone()), images)
    return {
        "images": images,
        "drawn": drawn,
        "values": jax.jit(values_of)(
            coding.preprocessing, coding.codes.directions, described, jax.jit(palette)(images)
        )[:, : len(coding.codes.scale)],
        "scores": scorer_of(fitted.labeller, Backbone())(to_pixels(np.asarray(images))),
    }


@pytest.mark.parametrize("stored", ["version4.zip"], indirect=True)
def test_codes_and_their_painter_mean_the_same(stored):
    folder, expected = stored
    chex.assert_trees_all_close(painted_and_coded(folder), expected, atol=1e-2)
