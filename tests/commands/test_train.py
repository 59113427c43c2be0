import csv
import json
import pathlib
import zipfile

import chex
import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from tests.privacy.test_budget import exact_delta
from vpntk_jax import InputError
from vpntk_jax.disk import storage
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.privacy.accountant import Account


def train(data, classes=("ant", "bee", "cat"), **options):
    return vpntk_jax.train(data, **{"classes": classes, "ledger": "none"} | options)


@pytest.fixture(autouse=True)
def state():
    """The session's, in which this file's fixtures have left their notes."""


@pytest.fixture(scope="module")
def model(clusters, tmp_path_factory):
    return train(clusters, epsilon=1, out=tmp_path_factory.mktemp("model"))


@pytest.fixture
def no_spending(monkeypatch):
    monkeypatch.setattr(Account, "gaussian", None)


def test_features_are_learned_within_the_budget(model, clusters):
    guesses = [row.label for row in vpntk_jax.predict(model, (clusters[0], None))]
    assert np.mean(guesses == clusters[1]) > 0.97
    report = json.loads(model.with_name("privacy.json").read_text())
    rho = sum(
        m["count"] * (m["sensitivity"] / m["noise_stddev"]) ** 2 / 2 for m in report["mechanisms"]
    )
    assert rho == pytest.approx(report["rho"])
    assert 0.999e-5 < exact_delta(1, rho) <= 1e-5


@pytest.mark.unseeded
def test_every_stored_array_is_freshly_noised(model, clusters, tmp_path):
    again = train(clusters, epsilon=1, out=tmp_path)
    first, second = (storage.load(path, "classifier").arrays for path in (model, again))
    chex.assert_trees_all_equal_shapes(first, second)
    assert all(np.mean(first[name] != second[name]) > 0.9 for name in first)


def test_training_again_reuses_or_refuses(model, clusters, no_spending):
    before = model.read_bytes()
    train(clusters, epsilon=1, out=model.parent)
    for change in ({"epsilon": 2}, {"rho": 1}, {"epsilon": 1, "pca": 3}):
        with pytest.raises(InputError, match="other settings"):
            train(clusters, out=model.parent, **change)
    assert model.read_bytes() == before


def test_a_release_keeps_its_privacy_json(clusters, no_spending, tmp_path):
    with zipfile.ZipFile(pathlib.Path(__file__).parents[1] / "stored/version3.zip") as stored:
        stored.extract("release.safetensors", tmp_path)
    with pytest.raises(InputError, match="earlier run"):
        train(clusters, epsilon=1, out=tmp_path)


def test_images_from_a_folder_to_a_csv_and_maps(pretrained, photos, tmp_path):
    pretrained("vit_s16", 32)
    model = train(photos, ["across", "down"], epsilon=20, input_size=28, out=tmp_path / "model")
    assert load_classifier(model).backbone.name == "vit_s16"
    out, maps = tmp_path / "p.csv", tmp_path / "maps"
    vpntk_jax.predict(model, photos / "down", out=out, maps=maps)
    rows = read_csv(out)
    assert [row["file"] for row in rows] == sorted(p.name for p in (photos / "down").iterdir())
    assert np.mean([row["label"] == "down" for row in rows]) > 0.85
    assert all(0.5 <= float(row["probability"]) <= 1 for row in rows)
    pictures = sorted(maps.iterdir())
    assert len(pictures) == len(rows)
    assert Image.open(pictures[0]).info["Description"].startswith("SENSITIVE")
    assert all(path.stat().st_mode & 0o077 == 0 for path in (out, maps, *pictures))
    with pytest.raises(InputError, match="another backbone: vit_s16, not resnet50"):
        vpntk_jax.predict(model, photos, backbone="resnet50")
    with pytest.raises(InputError, match="which is published"):
        vpntk_jax.predict(model, photos, maps=model.parent / "maps")
    pictures[0].write_text("mine")
    with pytest.raises(InputError, match="will not be replaced"):
        vpntk_jax.predict(model, photos / "down", maps=maps)


def test_a_model_for_other_features_is_refused(model, photos):
    with pytest.raises(InputError, match=r"another backbone: it takes 24.*7 wide"):
        vpntk_jax.predict(model, (np.ones((2, 7)), None))
    with pytest.raises(InputError, match="unknown backbone"):
        vpntk_jax.predict(model, photos)


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (np.array([[1, 2], [np.nan, 0]]), "NaN or infinite values, first in row 1"),
        (np.ones(2), "shape"),
        (np.ones((2, 3, 4)), "shape"),
        (np.ones((3, 4)), "one for each of 3"),
        (np.ones((2, 20_000)), "limit"),
    ],
)
def test_a_bad_feature_file_names_its_cause(features, cause, tmp_path, no_spending):
    np.savez(tmp_path / "f.npz", features=features, labels=[0, 1])
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "f.npz", ["0", "1"], epsilon=1, out=tmp_path / "out")


def test_bad_public_data_names_its_cause(clusters, tmp_path, no_spending):
    public = np.random.default_rng(1).normal(size=(50, 24))
    for features, cause in [
        (public[:8], "too small for a PCA of 8"),
        (public[:, :20], "20 wide"),
        (np.vstack([public, clusters[0][77]]), "overlaps.*77"),
    ]:
        with pytest.raises(InputError, match=cause):
            train(clusters, epsilon=1, out=tmp_path, pca=8, public_data=(features, None))


def test_a_public_pca_costs_nothing_and_is_stored(clusters, tmp_path):
    features, labels = clusters
    private, public = (features[300:], labels[300:]), (features[:300], None)
    model = train(private, epsilon=1, out=tmp_path, pca=2, public_data=public)
    assert "second_moment" not in (tmp_path / "privacy.json").read_text()
    assert np.mean([row.label for row in vpntk_jax.predict(model, public)] == labels[:300]) > 0.95


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_probabilities_are_columns_that_add_up(model, clusters, tmp_path):
    few = (clusters[0][:9], None)
    found = vpntk_jax.predict(model, few, probabilities=True, out=tmp_path / "p.csv")
    for row, full in zip(read_csv(tmp_path / "p.csv"), found, strict=True):
        assert list(row) == [
            "file",
            "label",
            "probability",
            "p_ant",
            "p_bee",
            "p_cat",
            "unfamiliar",
        ]
        assert row[f"p_{row['label']}"] == row["probability"]
        assert sum(full.probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert vpntk_jax.predict(model, few, out=tmp_path / "p.csv") == [row[:3] for row in found]


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n1.png,ant\n",
        "file,label,probability,reviewer\n1.png,ant,0.9,Jo\n",
        "file,label,probability\n1.png,ant,likely\n",
        "file,label,probability\n1.png,ant,0.90\n",
    ],
)
def test_predict_leaves_a_users_table_alone(model, clusters, tmp_path, text):
    (table := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match="will not be replaced"):
        vpntk_jax.predict(model, (clusters[0], None), out=table)
    assert table.read_text() == text


def test_predictions_never_join_a_publishable_folder(model, clusters):
    with pytest.raises(InputError, match="which is published"):
        vpntk_jax.predict(model, (clusters[0], None), out=model.with_name("p.csv"))


def test_unfamiliar_examples_are_marked_by_default(model, clusters, tmp_path, caplog):
    mixed = np.vstack([clusters[0][:3], -clusters[0][:2]])
    found = vpntk_jax.predict(model, (mixed, None), out=tmp_path / "p.csv")
    assert [row.unfamiliar for row in found] == [False] * 3 + [True] * 2
    assert [row["unfamiliar"] for row in read_csv(tmp_path / "p.csv")] == list("00011")
    assert "2 of 5 are not like" in caplog.text


def test_several_labels_from_an_array_to_a_csv(tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(900, 3))
    features = np.pad(labels, [(0, 0), (0, 21)]) + 0.1 * random.normal(size=(900, 24)) + 1
    options = {"epsilon": 8, "classes": ["mass", "=cyst", "scar"], "multi_label": True}
    held = (features[:300], labels[:300])
    model = train((features[300:], labels[300:]), out=tmp_path / "m", holdout=held, **options)
    vpntk_jax.predict(model, (features[:300], None), out=tmp_path / "p.csv")
    rows, wanted = read_csv(tmp_path / "p.csv"), np.array(options["classes"])
    said = [row["label"].lstrip("'") for row in rows]
    assert np.mean(np.equal(said, ["|".join(wanted[row > 0]) for row in held[1]])) > 0.9
    assert list(rows[0])[3:-1] == ["p_mass", "p_=cyst", "p_scar"]
    scores = json.loads(model.with_name("holdout.json").read_text())
    assert scores["auc"] > 0.8
    assert np.shape(scores["confusion_matrix"]) == (3, 2, 2)


def screening(seed):
    labels = np.repeat(["normal", "rare"], [6000, 300])
    features = np.random.default_rng(seed).normal(size=(6300, 24))
    features[6000:, 0] += 2.5
    return features, labels


def recalls(model, **options):
    features, labels = screening(1)
    said = np.array([row.label for row in vpntk_jax.predict(model, (features, None), **options)])
    return [np.mean(said[labels == name] == name) for name in ("normal", "rare")]


def test_twenty_to_one_needs_no_flag(tmp_path):
    terms = {"classes": ["normal", "rare"], "epsilon": 1}
    assert min(recalls(train(screening(0), out=tmp_path / "usual", **terms))) > 0.75
    plain = train(screening(0), out=tmp_path / "plain", reweight=False, **terms)
    assert recalls(plain, balanced=True)[1] > recalls(plain)[1] + 0.15


def test_a_sensitivity_is_stored_and_decides_predictions(tmp_path):
    terms = {"classes": ["rare", "normal"], "epsilon": 4, "out": tmp_path}
    model = train(screening(0), sensitivity=0.97, **terms)
    assert load_classifier(model).operating_point.positive == "rare"
    assert recalls(model)[1] == pytest.approx(0.97, abs=0.03)
    with pytest.raises(InputError, match="leave out --balanced"):
        recalls(model, balanced=True)
    with pytest.raises(InputError, match="other settings"):
        train(screening(0), sensitivity=0.9, **terms)


def test_the_holdout_is_kept_from_the_public_data(clusters, tmp_path):
    features, labels = clusters
    options = {"epsilon": 1, "out": tmp_path / "out", "pca": 2}
    np.savez(held := tmp_path / "held.npz", features=features[:300], labels=labels[:300])
    for public in (held, (features[:300], None)):
        with pytest.raises(InputError, match="overlaps"):
            train((features[300:], labels[300:]), holdout=held, public_data=public, **options)
    assert not list((tmp_path / "out").glob("*"))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"holdout_labels": "held.csv"}, "--holdout, which is missing"),
        ({"groups": ["F"]}, "--holdout, which is missing"),
        ({"positive": "ant"}, "--sensitivity, which is missing"),
        ({"sensitivity": 0.9}, "Name it with --positive"),
        ({"sensitivity": 0.9, "positive": "dog"}, "must be one of ant, bee, cat"),
        ({"sensitivity": 95}, "between 0 and 1"),
        ({"quality": "best", "backbone": "resnet18"}, "either it or --backbone"),
        ({"value_range": (0, 1)}, "--value_range does not apply to an array of features"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(clusters, tmp_path, no_spending, option, cause):
    with pytest.raises(InputError, match=cause):
        train(clusters, epsilon=1, out=tmp_path, **option)


def test_blank_images_stop_the_spend(any_weights, tmp_path, no_spending):
    blank = (np.full((8, 9, 9), 128, np.uint8), np.arange(8) % 2)
    options = {"backbone": "resnet18", "input_size": 32, "weights": any_weights()}
    with pytest.raises(InputError, match="black or flat"):
        train(blank, ["0", "1"], epsilon=1, out=tmp_path, **options)


def test_a_model_prepares_images_as_in_its_training(any_weights, stripes, tmp_path):
    wide, weights = stripes[0][::5, :8], any_weights()
    data, out = (wide, stripes[1][::5]), tmp_path / "model"
    held = stripes[0][1::5, :8], stripes[1][1::5]
    options = {"epsilon": 50, "backbone": "resnet18", "input_size": 32, "weights": weights}
    options["classes"] = ["across", "down"]
    model = train(data, out=out, framing="pad", holdout=held, **options)
    assert load_classifier(model).preparation.framing == "pad"
    assert "padded to a square" in (out / "report.html").read_text()
    assert json.loads((out / "holdout.json").read_text())["noised_size"] == pytest.approx(30, abs=8)
    with pytest.raises(InputError, match="other settings"):
        train(data, out=out, **options)

    Image.fromarray(wide[0]).save(tmp_path / "one.png")
    (alone,) = vpntk_jax.predict(model, tmp_path / "one.png", weights=weights)
    edged = wide[:1].copy()
    edged[:, :, :3] = 255 - edged[:, :, :3]  # What a crop would cut off.
    pairs = [(images, None) for images in (wide[:1], edged)]
    same, other = (vpntk_jax.predict(model, pair, weights=weights)[0] for pair in pairs)
    assert alone == ("one.png", *same[1:])
    assert same.probability != other.probability
    with pytest.raises(InputError, match="leave out --framing"):
        vpntk_jax.predict(model, pairs[0], weights=weights, framing="crop")
