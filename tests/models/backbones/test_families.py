import dataclasses
import json
import shutil

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
import pytest
import safetensors.numpy

from tests.models.backbones.families import MODELS, REFERENCE, pixels_for, write_model
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones import configs
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.models.backbones.built_in import BACKBONES, terms_of
from vpntk_jax.models.backbones.loading import (
    is_same_backbone,
    load_backbone,
    nearest_input_size,
    reload_backbone,
)
from vpntk_jax.models.backbones.origins import Hub, origin_of


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "ours", "pathology_vit")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_gives_the_features_that_transformers_does(name, tmp_path):
    backbone, identity = load_backbone(write_model(tmp_path, name))
    images = to_signed(pixels_for(name))
    assert identity.input_size == images.shape[1]
    found = jax.jit(lambda b, x: b.features(x))(backbone, images)
    np.testing.assert_allclose(found, np.load(REFERENCE)[name], atol=1e-4, rtol=1e-4)
    colour = np.zeros((2, 32, 32, 3), "f")
    assert [x.ndim for x in jax.eval_shape(backbone.stages, colour)] == [4] * 4


@pytest.mark.parametrize("name", ["basic_resnet", "grey_convnext", "grey_vit"])
def test_products_and_their_gradients_ask_for_true_float32(name, tmp_path, monkeypatch):
    backbone, _ = load_backbone(write_model(tmp_path, name))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    gradient = jax.grad(lambda x: backbone.features(x).sum() + backbone.stages(x)[0].sum())
    with jax.default_matmul_precision("bfloat16"):
        steps = jax.make_jaxpr(gradient)(to_signed(pixels_for(name))).eqns
    asked = {step.params["precision"] for step in steps if "precision" in step.params}
    assert asked == {(jax.lax.Precision.HIGHEST,) * 2}


def test_a_head_a_prefix_and_half_precision_are_read(folder):
    expected = load_backbone(folder)[0].projection[...]
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    tensors = {f"vit.{name}": value.astype(jnp.bfloat16) for name, value in tensors.items()}
    tensors["classifier.weight"] = np.zeros((2, 24), "f")
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    np.testing.assert_allclose(load_backbone(folder)[0].projection[...], expected, rtol=0.01)


@pytest.mark.parametrize("name", ["resnet50", "convnext_tiny"])
def test_timms_config_gives_the_built_in_model(name):
    own = {"input_size": [3, 224, 224], "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    found = configs.architecture_of({"architecture": name, "pretrained_cfg": own})
    assert found == BACKBONES[name].architecture


@pytest.mark.parametrize(
    ("file", "change"),
    [("config.json", {"layer_norm_eps": 1}), ("preprocessor_config.json", {"image_mean": 0})],
)
def test_a_changed_setting_is_refused(folder, file, change):
    _, identity = load_backbone(folder)
    edit(folder / file, **change)
    with pytest.raises(InputError, match=r"another backbone.*have changed"):
        reload_backbone(identity)


def test_a_folder_is_found_from_elsewhere_and_after_a_move(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    _, identity = load_backbone("ours")
    monkeypatch.chdir(folder)
    assert reload_backbone(identity).input_size == 32
    moved = folder.rename(folder.with_name("moved"))
    with pytest.raises(InputError, match=r"no backbone's folder.*--weights"):
        reload_backbone(identity)
    assert reload_backbone(identity, moved).input_size == 32
    assert reload_backbone(identity).input_size == 32
    assert nearest_input_size(moved, 61) == 64


def test_a_folder_is_published_as_its_name_and_known_by_its_hash(folder, tmp_path):
    _, identity = load_backbone(folder)
    assert identity.name == "./ours"
    namesake = write_model(tmp_path / "other" / "ours", "grey_vit")
    assert not is_same_backbone(identity, namesake)
    assert is_same_backbone(identity, shutil.copytree(folder, tmp_path / "copy"))
    assert load_backbone(tmp_path / "copy")[1] == identity


def test_a_folder_with_a_built_in_name_is_not_taken_for_it(tmp_path):
    _, identity = load_backbone(write_model(tmp_path / "resnet18", "pathology_vit"))
    assert "Chosen by the user" in terms_of(identity)
    assert reload_backbone(identity).input_size == 32


def test_a_stored_path_is_followed_and_never_written_again(folder, tmp_path, monkeypatch):
    stored = dataclasses.asdict(load_backbone(folder)[1]) | {"name": str(folder)}
    monkeypatch.setattr(platformdirs, "user_state_path", lambda name: tmp_path / "fresh")
    old = BackboneIdentity(**stored)
    written = dataclasses.asdict(old)
    assert str(tmp_path) not in f"{written} {old} {old!r}"
    with pytest.raises(InputError, match="--weights"):
        reload_backbone(BackboneIdentity(**written))
    assert reload_backbone(old).input_size == 32
    assert reload_backbone(BackboneIdentity(**written)).input_size == 32
    assert BackboneIdentity(**stored | {"name": r"C:\Users\roe\ours"}).name == "./ours"


def test_weights_for_one_backbone_leave_the_runs_others_to_the_hub(folder):
    for weights in (folder, folder.parent):
        assert isinstance(origin_of("convnext_tiny", weights), Hub)
    with pytest.raises(InputError, match="no backbone's folder"):
        load_backbone("convnext_tiny", weights=folder / "typo")


def test_a_hub_name_keeps_its_commit_when_the_hub_moves_on(folder, monkeypatch):
    newest = [folder]

    def download(repository, name, revision):
        return (folder.with_name(revision) if revision else newest[0]) / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    _, identity = load_backbone("hospital/model")
    newest[0] = shutil.copytree(folder, folder.with_name("later"))
    edit(newest[0] / "config.json", layer_norm_eps=1)
    assert load_backbone("hospital/model")[1] != identity
    assert reload_backbone(identity).norm.epsilon == 1e-12


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"model_type": "swin"},
            "model_type must be one of resnet, convnext, vit, dinov2, not 'swin'",
        ),
        ({"architecture": "resnet50d"}, "timm's architecture must be one of"),
        ({"hidden_act": "mish"}, "hidden_act"),
        ({"num_channels": 5}, "num_channels"),
        ({"image_size": [32, 64]}, "must be square"),
        ({"image_size": 4}, "smaller than a patch"),
        ({"num_hidden_layers": 10**6}, "num_hidden_layers"),
        ({"num_hidden_layers": 1}, "unexpected encoder.layer.1"),
        ({"intermediate_size": 8}, "has shape"),
    ],
)
def test_a_config_that_we_cannot_follow_is_refused(folder, change, cause):
    edit(folder / "config.json", **change)
    with pytest.raises(InputError, match=cause):
        load_backbone(folder)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(folder, file):
    (folder / file).write_text("[1")
    with pytest.raises(InputError, match=f"{file} is damaged"):
        load_backbone(folder)
    (folder / file).unlink()
    with pytest.raises(InputError, match=f"no {file} in"):
        load_backbone(folder)


def test_missing_preprocessing_is_said(folder, caplog):
    (folder / "preprocessor_config.json").unlink()
    assert load_backbone(folder)[0].architecture.scaling.mean == (0.5, 0.5, 0.5)
    assert "has no preprocessor_config.json" in caplog.text
