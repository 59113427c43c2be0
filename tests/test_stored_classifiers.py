"""Feature files and classifiers on images keep their answers. The archives are never regenerated.

features1.zip is from the last version without descriptors, and classifier4.zip from the first with
them. Each holds 16 striped images' features, a classifier, six images and what it said of both.
"""

import json
import pathlib
import zipfile

import numpy as np
import pytest

import vpntk_jax


@pytest.fixture(params=["features1", "classifier4"])
def stored(request, tmp_path):
    with zipfile.ZipFile(pathlib.Path(__file__).parent / f"stored/{request.param}.zip") as archive:
        archive.extractall(tmp_path / "stored")
    return tmp_path / "stored"


def require_the_same(stored, kind, data):
    labels, chances, marks = zip(
        *json.loads((stored / "expected.json").read_text())[kind], strict=True
    )
    found = vpntk_jax.predict(stored, data, probabilities=True)
    assert tuple(row.label for row in found) == labels
    assert tuple(row.probabilities["down"] for row in found) == pytest.approx(chances, abs=1e-4)
    assert tuple(row.unfamiliar for row in found) == marks


def test_images_get_the_same_answers(stored, resnet):
    require_the_same(stored, "images", (np.load(stored / "images.npy"), None))


def test_the_feature_file_gets_the_same_answers_and_still_trains(stored, tmp_path):
    features, classes = stored / "features.npz", ["across", "down"]
    require_the_same(stored, "features", features)
    model = vpntk_jax.train(features, out=tmp_path / "new", epsilon=100, classes=classes)
    assert [row.label for row in vpntk_jax.predict(model, features)] == np.repeat(
        classes, 8
    ).tolist()
