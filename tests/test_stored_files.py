"""Files that earlier releases wrote must keep their meaning. Never regenerate the archives.

Each was made from the `stripes` and `clusters` fixtures, with tiny networks and coarsely rounded
prompts to keep it small. expected.npz holds what the version that wrote them computed.
"""

import pathlib
import shutil

import chex
import jax
import numpy as np
import pytest

import vpntk_jax
from vpntk_jax import storage
from vpntk_jax.backbones.loading import reload_backbone
from vpntk_jax.embedding.embedder import Embedder, embed
from vpntk_jax.embedding.release import read_release
from vpntk_jax.generators.loading import load_generator
from vpntk_jax.privacy.clipping import bounded, total
from vpntk_jax.synthesis.prompts import load_prompts, render


@pytest.fixture(scope="module", params=["version1.zip"])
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
            np.tensordot(release.sums[view], total(bounded(gradients[view], 1.0, fill=True)))
            for view in sorted(gradients)
        ]
    )


def rendered(folder):
    fitted, latents = load_prompts(folder / "prompts.safetensors"), np.eye(2, 128, dtype="f") * 9
    generator = load_generator(fitted.generator)
    return jax.jit(render, static_argnums=3)(generator, fitted.prompts, latents, fitted.channels)


def test_prompts_draw_the_same_images(stored, tmp_path):
    folder, expected = stored
    chex.assert_trees_all_close(rendered(folder), expected["images"], atol=1e-4)
    assert len(list(vpntk_jax.sample(folder, out=tmp_path, count=2).glob("*/*.png"))) == 2


def test_a_release_embeds_images_in_the_same_way(stored, resnet):
    folder, expected = stored
    found = agreement(folder, expected["images"])
    chex.assert_trees_all_close(found, expected["agreement"], atol=1e-2)


def test_a_classifier_predicts_the_same(stored):
    folder, expected = stored
    _, labels, probabilities = zip(*vpntk_jax.predict(folder, (np.eye(24), None)), strict=True)
    assert list(labels) == expected["labels"].tolist()
    chex.assert_trees_all_close(np.array(probabilities), expected["probabilities"], atol=1e-5)
