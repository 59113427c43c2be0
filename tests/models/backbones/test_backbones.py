import dataclasses

import chex
import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from tests.models.backbones.make_reference import CASES, REFERENCE, pattern, summary
from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones import loading


@pytest.mark.parametrize(("name", "size"), CASES)
def test_matches_the_original_model(pretrained, name, size):
    backbone, _ = pretrained(name, size)
    outputs = jax.jit(lambda b, x: (b.stages(x), b.features(x)))(backbone, pattern(size))
    chex.assert_rank(list(outputs[0]), 4)
    expected = np.load(REFERENCE)[f"{name}@{size}"]
    chex.assert_trees_all_close(summary(*outputs), expected, atol=5e-4, rtol=1e-4)


def test_a_folder_is_loaded_strictly(tmp_path):
    loading.write_random_weights("resnet18", tmp_path)
    tmp_path /= "resnet18"
    tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    del tensors["layer1.0.conv1.weight"]
    tensors |= {"bn1.bias": np.zeros(3, np.float32), "extra": np.zeros(1, np.float32)}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"bn1.bias has shape.*missing layer1.0.*unexpected extra"):
        loading.load_backbone("resnet18", 32, tmp_path)


def test_other_weights_are_refused(pretrained):
    identity = dataclasses.replace(pretrained("resnet18", 32)[1], sha256="0" * 64)
    with pytest.raises(InputError, match="another backbone"):
        loading.reload_backbone(identity)


def test_no_network_and_no_cache_names_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"not cached.*--weights"):
        loading.load_backbone("resnet18")


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("alexnet", 32, "one of"),
        ("dinov2_small", 100, "multiple of 14"),
        ("resnet18", 0, "from 28"),
    ],
)
def test_bad_choices_are_refused(name, size, cause):
    with pytest.raises(InputError, match=cause):
        loading.load_backbone(name, size)


@pytest.mark.parametrize("name", ["resnet18", "dinov2_small"])
def test_random_weights_give_features_that_tell_images_apart(name, tmp_path):
    loading.write_random_weights(name, tmp_path)
    backbone, _ = loading.load_backbone(name, 28, tmp_path)
    images = np.concatenate([pattern(28), -pattern(28)])
    first, second = jax.jit(lambda b, x: b.features(x))(backbone, images)
    assert 0.01 < np.linalg.norm(first - second) / np.linalg.norm(first) < 2
