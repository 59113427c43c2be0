import json

import numpy as np
import pytest

import vpntk_jax
from tests.models.backbones.families import write_model
from vpntk_jax.cli.main import main
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.errors import InputError
from vpntk_jax.files.classifier import load_classifier


@pytest.fixture(autouse=True)
def state():
    """The session's, in which this file's fixtures have left their notes."""


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("backbone"), "grey_vit")


@pytest.fixture(scope="module")
def saved(tmp_path_factory, photos, backbone):
    out = tmp_path_factory.mktemp("features") / "features.npz"
    flags = [f"--data={photos}", f"--out={out}", f"--backbone={backbone}", "--framing=pad"]
    flags += ["--classes=across,down"]
    assert main(["features", *flags, r"--person_pattern=secret(\d\d)"]) == 0
    return out


def test_the_file_holds_labels_and_persons_and_says_that_it_is_sensitive(saved, stripes):
    file = np.load(saved)
    assert file["features"].shape == (150, 14 * 24)
    assert file["labels"].tolist() == stripes[1].tolist()
    assert file["persons"].tolist() == [f"{row // 10:02}" for row in range(150)]
    assert file["sensitive"].item().startswith(b"SENSITIVE")
    assert saved.stat().st_mode & 0o077 == 0


def test_a_model_trained_on_the_file_protects_its_persons_and_takes_images(saved, photos, tmp_path):
    model = vpntk_jax.train(saved, out=tmp_path, epsilon=10, ledger="none")
    assert json.loads((tmp_path / "privacy.json").read_text())["unit"] == "person"
    assert load_classifier(model).preparation.framing == "pad"
    on_images, on_features = (vpntk_jax.predict(model, data) for data in (photos, saved))
    assert [row[:2] for row in on_images] == [row[:2] for row in on_features]
    assert [row[2] for row in on_images] == pytest.approx([row[2] for row in on_features], abs=1e-3)


def test_features_of_another_backbone_are_refused_although_as_wide(saved, stripes, tmp_path):
    other = write_model(tmp_path / "other", "pathology_vit")
    theirs = vpntk_jax.features(stripes, out=tmp_path / "other.npz", backbone=other, framing="pad")
    for wrong in ({"backbone": str(other)}, {"public_data": theirs}, {"input_size": 32}):
        with pytest.raises(InputError, match="another backbone"):
            vpntk_jax.train(saved, out=tmp_path / "model", epsilon=1, **wrong)
    model = vpntk_jax.train(saved, out=tmp_path / "model", epsilon=1)
    with pytest.raises(InputError, match="another backbone"):
        vpntk_jax.predict(model, theirs)


def test_several_labels_and_their_public_list_read_back_without_flags(stripes, backbone, tmp_path):
    hot = np.random.default_rng(0).integers(2, size=(150, 3)) * [1, 1, 0]
    options = {"backbone": backbone, "multi_label": True, "classes": ["z", "a", "never"]}
    table = open_source(vpntk_jax.features((stripes[0], hot), out=tmp_path / "f.npz", **options))
    assert table.multi_label and table.classes == ["z", "a", "never"]
    assert table.labels == [tuple(np.array(table.classes)[row == 1]) for row in hot]


def test_classes_that_were_only_found_must_still_be_typed(stripes, backbone, tmp_path):
    found = vpntk_jax.features(stripes, out=tmp_path / "f.npz", backbone=backbone)
    with pytest.raises(InputError, match="--classes"):
        vpntk_jax.train(found, out=tmp_path / "model", epsilon=1)


def test_a_model_on_the_backbones_own_vector_takes_a_new_file(saved, photos, backbone, tmp_path):
    file, classes = np.load(saved), ["across", "down"]
    own, terms = (file["features"][:, -24:], file["labels"]), {"epsilon": 10, "ledger": "none"}
    model = vpntk_jax.train(
        own, out=tmp_path / "model", backbone=backbone, classes=classes, **terms
    )
    cropped = vpntk_jax.features(photos, out=tmp_path / "f.npz", backbone=backbone)
    on_images, on_features = (vpntk_jax.predict(model, data) for data in (photos, cropped))
    assert [row[2] for row in on_images] == pytest.approx([row[2] for row in on_features], abs=1e-3)


def test_only_its_own_kind_of_file_is_replaced(stripes, backbone, tmp_path):
    out = tmp_path / "f.npz"
    for count in (3, 4):
        vpntk_jax.features((stripes[0][:count], None), out=out, backbone=backbone)
        assert len(np.load(out)["features"]) == count
    np.savez(out, images=stripes[0], labels=stripes[1])
    with pytest.raises(InputError, match="will not be replaced"):
        vpntk_jax.features(out, out=out, backbone=backbone)
    assert "images" in np.load(out)
