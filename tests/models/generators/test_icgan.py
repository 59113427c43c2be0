"""Against the upstream model's outputs on small random weights; the real ones were never opened."""

import os
import pathlib
import pickle
import shutil
import zipfile

import chex
import jax
import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.models.generators import icgan_files
from vpntk_jax.models.generators.base import zero_prompts
from vpntk_jax.models.generators.loading import load_generator
from vpntk_jax.models.generators.pickles import read_pickled


@pytest.fixture
def models(tmp_path):
    shutil.unpack_archive(pathlib.Path(__file__).with_name("icgan.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize(("name", "size"), [("plain64", 64), ("cc128", 128), ("plain256", 256)])
def test_images_equal_the_upstream_models(models, name, size):
    generator = load_generator(f"icgan:{models / name}")
    expected = np.load(models / name / "expected.npz")
    latents = np.hstack([generator.conditions[:2], expected["noise"]])
    images = jax.jit(lambda g, z: g(z, zero_prompts(g)))(generator, latents)
    chex.assert_shape(images, (2, size, size, 3))
    assert expected["images"].std() > 0.05
    every = size // 32 + 1
    chex.assert_trees_all_close(images[:, ::every, ::every], expected["images"], atol=2e-4)


def test_one_error_lists_every_bad_tensor(models, monkeypatch):
    def damaged(path):
        content = read_pickled(path)
        if path.name == "G_ema_best1.pth":
            del content["blocks.1.0.conv1.weight"], content["shared_feat.bias"]
            content["blocks.0.0.conv1.bias"] = content["extra"] = np.zeros(7)
        return content

    monkeypatch.setattr(icgan_files, "read_pickled", damaged)
    with pytest.raises(InputError) as error:
        load_generator(f"icgan:{models / 'plain64'}")
    assert str(error.value).partition("model: ")[2] == (
        "missing shared_feat.bias, blocks.0.0.conv1.bias has shape (7,), not (32,), "
        "missing blocks.1.0.conv1.weight, unexpected extra"
    )


def test_pickled_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with zipfile.ZipFile(tmp_path / "trap.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"a": Trap(), "b": 2}, protocol=2))
    np.save(tmp_path / "trap.npy", {"a": Trap(), "b": 2})
    assert [read_pickled(tmp_path / name)["b"] for name in ("trap.pth", "trap.npy")] == [2, 2]
    assert not (tmp_path / "sprung").exists()


def test_a_wrong_folder_names_its_cause(models):
    (models / "plain64" / "instance_features.npy").unlink()
    (models / "cc128" / "G_ema_best1.pth").write_text("junk")
    for folder, cause in [
        ("", "several"),
        ("no", "no IC-GAN"),
        ("plain64", "put one"),
        ("cc128", "damaged"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_generator(f"icgan:{models / folder}")
