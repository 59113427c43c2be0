import csv
import json
import shutil

import numpy as np
import pytest
import sklearn.metrics
from PIL import Image

import vpntk_jax
from tests.models.backbones.families import write_model
from tests.pages import Page
from vpntk_jax.cli.main import main
from vpntk_jax.core.evaluation import ScoringConfig, open_samples, score_classifier, score_samples
from vpntk_jax.disk import storage, tables
from vpntk_jax.embedding.views import pooled_features
from vpntk_jax.evaluation import training
from vpntk_jax.evaluation.pretrained import TO_FINE_TUNE, first_unused
from vpntk_jax.files import runs, sample_table
from vpntk_jax.files.classifier import load_classifier
from vpntk_jax.files.synthetic_features import Origin, write_features

NAMES = ["<script>alert(1)</script>", "$\\frac$", "肺炎"]


@pytest.fixture
def narrow(monkeypatch):
    """The default network, too narrow to take time."""
    settings = training.ScoringSettings(protocol="small", width=4, steps=100, batch_size=16)
    monkeypatch.setattr("vpntk_jax.evaluation.settings.scoring_settings", lambda *_: settings)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A ResNet of random weights, in place of a pretrained one."""
    return str(write_model(tmp_path_factory.mktemp("backbones") / "tiny", "basic_resnet"))


@pytest.fixture(scope="module")
def model(tmp_path_factory, clusters):
    out, labels = tmp_path_factory.mktemp("model"), np.array(NAMES)[np.arange(1500) % 3]
    vpntk_jax.train((clusters[0], labels), classes=NAMES, ledger="none", epsilon=4, out=out)
    return out


def write_samples(run, classes, images, labels, probabilities):
    """As `sample` leaves them. A label is an index, or a row of findings."""
    multi_label, rows = np.ndim(labels) == 2, []
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        file = f"images/{'all' if multi_label else classes[label]}/synthetic_{number}.png"
        (run / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(run / file)
        rows.append(sample_table.row(file, classes, label, probabilities[number]))
    tables.write_csv(run / "labels.csv", sample_table.header(classes, multi_label), rows)
    if multi_label:
        (run / "images" / "metadata.csv").write_text("file_name\n")
    return run / "images"


def test_each_network_learns_from_its_own_lessons(
    stripes, narrow, tiny, tmp_path, capsys, write_folder
):
    """The samples' labels are all wrong, and their probabilities are right."""
    images, labels = stripes
    down = (labels[::2] == "down").astype(int)
    samples = write_samples(tmp_path, ["down", "across"], images[::2], down, np.eye(2)[1 - down])
    test = write_folder(tmp_path / "test", images[1::2], np.char.upper(labels[1::2]))
    train = write_folder(tmp_path / "train", images[:100:2], labels[:100:2])
    flags = {"synthetic": samples, "real": test, "train": train, "out": tmp_path / "s.json"}
    flags |= {"backbone": tiny, "fine_tuning_steps": 60, "probe_images": 20}
    assert main(["evaluate", *(f"--{name}={value}" for name, value in flags.items())]) == 0

    scores = json.loads(flags["out"].read_text())
    taught = {name: own["balanced_accuracy"] for name, own in scores["recipients"].items()}
    wrong = {"scratch": 0, "fine_tuned": 0}
    right = {"fine_tuned_on_probabilities": 1, "scratch_on_real": 1, "fine_tuned_on_real": 1}
    assert taught == pytest.approx(wrong | right, abs=0.15)
    assert scores["balanced_accuracy"] == taught["scratch"]
    assert scores["features"]["probe_accuracy"] < 0.3
    assert (scores["private"], scores["size"], scores["layout_images"]) == (False, 32, 75)
    assert scores["nearest"]["synthetic"]["copies"] == 50
    assert scores["nearest"]["test"]["copies"] == 0
    assert "./tiny fine-tuned on probabilities: " in capsys.readouterr().out
    page = Page(tmp_path / "s.not_private.html")
    for text in ("NOT PRIVATE", "the samples' probabilities", "Fréchet distance on ./tiny"):
        assert text in page.text
    assert len(page.sources) == 2 + 4 + 4  # The plots, the classes' rows, the nearest rows.


def test_the_core_scores_arrays_by_group(stripes, narrow, tiny):
    images, labels = stripes[0], np.arange(150) // 75
    real = vpntk_jax.Dataset(images[101::2], labels[101::2], classes=["across", "down"])
    config = ScoringConfig(backbone=tiny, fine_tuning_steps=60, probe_images=0)
    samples, train = (images[::2], labels[::2]), vpntk_jax.Dataset(images[:50:2])
    scores = score_samples(samples, real, config, train=train, groups=["F"] * 20 + ["M"] * 5).scores
    assert list(scores["recipients"]) == ["scratch", "fine_tuned"]
    assert (scores["auc"], scores["class_accuracy"]) == (None, {"down": scores["accuracy"]})
    for own in scores["recipients"].values():
        assert own["accuracy"] > 0.85
        assert {name: x["examples"] for name, x in own["groups"].items()} == {"F": 20, "M": 5}
    for message, given in {"shape": np.ones((75, 3)), "add up": np.ones((75, 2))}.items():
        with pytest.raises(vpntk_jax.InputError, match=message):
            score_samples(samples, real, config, probabilities=given)


def test_samples_are_scored_at_their_own_size_up_to_64():
    sides = (8, 32, 50, 64, 256)
    assert [ScoringConfig().size_for(side) for side in sides] == [32, 32, 48, 64, 64]
    assert ScoringConfig(size=128).size_for(32) == 128


def test_a_network_learns_the_findings_of_a_runs_samples(narrow, tiny, tmp_path, capsys):
    random, names = np.random.default_rng(0), ["red", "=blue"]
    findings = random.random((160, 2)) < 0.4
    images = random.integers(100, size=(160, 32, 32, 3), dtype=np.uint8)
    images[..., ::2] += np.uint8(100) * findings[:, None, None]
    write_samples(tmp_path / "run", names, images[:100], findings[:100], findings[:100] * 1.0)
    (real := tmp_path / "real").mkdir()
    with (tmp_path / "real.csv").open("w", newline="") as file:
        (writer := csv.writer(file)).writerow(["file", *names[::-1], "other"])
        for row in range(100, 160):
            Image.fromarray(images[row]).save(real / f"{row // 3}_{row}.png")
            writer.writerow([f"{row // 3}_{row}.png", *findings[row, ::-1].astype(int), 1])
    command = ["evaluate", f"--synthetic={tmp_path}/run/images", f"--real={real}"]
    command += [f"--labels={tmp_path}/real.csv", f"--out={tmp_path}/s.json", "--probe_images=0"]
    command += [f"--backbone={tiny}", "--fine_tuning_steps=60"]

    assert main([*command, "--label_columns=red,other"]) == 1
    assert "lacks findings of the synthetic data: =blue" in capsys.readouterr().err
    assert main([*command, "--label_columns==blue,red", r"--person_pattern=^(\d+)_"]) == 0
    scores = json.loads((tmp_path / "s.json").read_text())
    assert len(scores["recipients"]) == 3
    assert all(min(own["class_auc"].values()) > 0.9 for own in scores["recipients"].values())
    assert np.sum(scores["confusion_matrix"], axis=2)[:, 1].tolist() == [*findings[100:].sum(0)]
    assert (scores["bootstrap"]["unit"], scores["bootstrap"]["units"]) == ("person", 21)
    assert f"AUC {scores['auc']:.3f}" in capsys.readouterr().out


def test_synthetic_features_are_scored_by_a_probe(stripes, any_backbone, any_weights, tmp_path):
    backbone, identity = any_backbone("resnet18", 32)
    images, labels = stripes[0].repeat(2, axis=1).repeat(2, axis=2), stripes[1]
    features, path = pooled_features(backbone, images[::2]), tmp_path / "features.npz"
    write_features(path, features, labels[::2], Origin(identity, 32, 3))
    scores = vpntk_jax.evaluate(path, (images[1::2], labels[1::2]), weights=any_weights("resnet18"))
    assert (scores["model"], scores["examples"]) == ("a linear probe on synthetic features", 75)
    assert scores["auc"] > 0.9


def test_a_classifier_is_scored_as_it_predicts(model, clusters, tmp_path):
    features = clusters[0][:300] + 1.5 * np.random.default_rng(0).normal(size=(300, 24))
    labels = np.array(NAMES)[np.arange(300) % 3]
    scores = vpntk_jax.evaluate(model=model, real=(features, labels), out=tmp_path / "s.json")
    answers = [prediction.label for prediction in vpntk_jax.predict(model, (features, None))]
    expected = sklearn.metrics.confusion_matrix(labels, answers, labels=scores["classes"])
    assert scores["confusion_matrix"] == expected.tolist()
    assert 0.8 < scores["intervals"]["auc"][0] < scores["auc"] < scores["intervals"]["auc"][1] < 1
    page = Page(tmp_path / "s.not_private.html")
    assert "script" not in page.tags
    for name in NAMES:
        assert f"{name} AUC {scores['class_auc'][name]:.3f}" in page.text


def test_balanced_answers_find_more_of_a_rare_class(tmp_path):
    rare = np.arange(4200) % 21 == 0
    data = np.random.default_rng(0).normal(size=(4200, 8)) + 0.6 * rare[:, None], rare.astype(int)
    vpntk_jax.train(
        data, classes=["0", "1"], ledger="none", epsilon=8, reweight=False, out=tmp_path
    )
    plain, fair = (vpntk_jax.evaluate(model=tmp_path, real=data, balanced=b) for b in (False, True))
    assert fair["sensitivity"]["1"] > plain["sensitivity"]["1"] + 0.2
    assert fair["auc"] == pytest.approx(plain["auc"], abs=1e-4)


def test_a_model_is_scored_at_its_operating_point_and_with_its_marks(tmp_path, capsys):
    random, sick = np.random.default_rng(0), np.arange(4000) % 2
    features, labels = (
        5 + random.normal(size=(4000, 32)) + 0.2 * sick[:, None] * np.resize([1, -1], 32),
        np.array(["well", "sick"])[sick],
    )
    terms = {"classes": ["well", "sick"], "ledger": "none", "epsilon": 8, "out": tmp_path / "model"}
    model = vpntk_jax.train((features, labels), sensitivity=0.95, positive="sick", **terms)
    features[:200] *= random.normal(size=(200, 32))
    site = np.where(np.arange(4000) < 200, "odd", "usual")
    np.savez(real := tmp_path / "real.npz", features=features, labels=labels, site=site)
    command = ["evaluate", f"--model={model}", f"--real={real}", f"--out={tmp_path}/s.json"]
    assert main([*command, "--group_column=site"]) == 0

    scores, said = json.loads((tmp_path / "s.json").read_text()), vpntk_jax.predict(model, real)
    expected = sklearn.metrics.confusion_matrix(
        labels, [x.label for x in said], labels=terms["classes"]
    )
    assert scores["confusion_matrix"] == expected.tolist()
    assert scores["unfamiliar"] == np.mean([x.unfamiliar for x in said])
    odd, usual = scores["groups"].values()
    assert usual["sensitivity"]["sick"] == pytest.approx(0.95, abs=0.03)
    assert (odd["unfamiliar"], usual["unfamiliar"]) == pytest.approx((1, 0), abs=0.03)
    assert "set to find 95.0% of sick" in capsys.readouterr().out
    assert "set for a sensitivity of 95.0%" in Page(tmp_path / "s.not_private.html").text


def test_a_classifier_of_findings_is_scored(tmp_path):
    random = np.random.default_rng(0)
    findings = (random.random((900, 3)) < 0.3).astype(int)
    data = np.pad(3 * findings, [(0, 0), (0, 5)]) + random.normal(size=(900, 8)), findings
    vpntk_jax.train(
        data, multi_label=True, classes=["a", "b", "c"], ledger="none", epsilon=8, out=tmp_path
    )
    scores = vpntk_jax.evaluate(model=tmp_path, real=data)
    assert min(scores["class_auc"][name] for name in "abc") > 0.9
    with pytest.raises(vpntk_jax.InputError, match="2 columns"):
        vpntk_jax.evaluate(model=tmp_path, real=(data[0], findings[:, :2]))


def test_real_images_are_framed_as_the_models_were(stripes, any_weights, tmp_path):
    """The classes differ only at the sides, which the usual crop would cut off."""
    images = np.pad(stripes[0][:75].repeat(2, axis=0), [(0, 0), (0, 0), (16, 16), (0, 0)])
    images[1::2, :, :12] = 255
    data, weights = (images, np.arange(150) % 2), any_weights("resnet18")
    options = {"backbone": "resnet18", "input_size": 32, "weights": weights, "epsilon": 20}
    vpntk_jax.train(
        data, classes=["0", "1"], ledger="none", framing="stretch", out=tmp_path, **options
    )
    assert vpntk_jax.evaluate(model=tmp_path, real=data, weights=weights)["auc"] > 0.95
    with pytest.raises(vpntk_jax.InputError, match="framing"):
        vpntk_jax.evaluate(model=tmp_path, real=data, weights=weights, framing="pad")


def test_only_earlier_scores_are_replaced(model, clusters, tmp_path):
    def score(name):
        real = clusters[0][:9], np.array(NAMES * 3)
        vpntk_jax.evaluate(model=model, real=real, out=tmp_path / name)

    vpntk_jax.budget(ledger=tmp_path / "ledger.json", total_epsilon=3)
    shutil.copy(model / "privacy.json", tmp_path / "claim.json")
    (tmp_path / "mine.not_private.html").write_text("<p>mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("ledger.json", "claim.json", "mine.json"):
        with pytest.raises(vpntk_jax.InputError, match="will not be replaced"):
            score(name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    for _ in range(2):
        score("scores.json")


def test_samples_without_labels_get_likeness_alone(stripes, tmp_path):
    scores = vpntk_jax.evaluate((stripes[0][:75], None), stripes, out=tmp_path / "s.json")
    assert scores["model"] is None
    assert scores["layout_precision"] > 0.9
    assert len(Page(tmp_path / "s.not_private.html").sources) == 2


def test_scores_are_for_their_owner_and_never_in_a_runs_folder(model, clusters, tmp_path):
    real = vpntk_jax.Dataset(clusters[0][:9], np.arange(9) % 3, classes=NAMES)
    found = score_classifier(load_classifier(model / runs.CLASSIFIER_FILE), real)
    found.save(tmp_path / "new" / "s.json")
    assert [path.stat().st_mode & 0o077 for path in (tmp_path / "new").iterdir()] == [0, 0]
    before = set(model.rglob("*"))
    with pytest.raises(vpntk_jax.InputError, match="is published"):
        found.save(model / "scores" / "s.json")
    with pytest.raises(vpntk_jax.InputError, match="is published"):
        vpntk_jax.evaluate(model=model, real="not even opened", out=model / "s.json")
    assert set(model.rglob("*")) == before


def test_each_group_is_scored_alone_however_it_is_spelled(model, clusters, tmp_path, capsys):
    """The labels of group M are all wrong."""
    cells = np.array(["F", "F", "f ", "<b>M", ""])[np.arange(300) % 5]
    labels = np.array(NAMES)[(np.arange(300) + (cells == "<b>M")) % 3]
    np.savez(
        real := tmp_path / "real.npz",
        features=clusters[0][:300],
        labels=labels,
        sex=cells,
        row=np.arange(300),
    )
    command = ["evaluate", f"--model={model}", f"--real={real}", f"--out={tmp_path}/s.json"]
    assert main([*command, "--group_column=sex"]) == 0
    groups = json.loads((tmp_path / "s.json").read_text())["groups"]
    found = {name: (own["examples"], own["accuracy"]) for name, own in groups.items()}
    assert found == {"F": (180, 1), "<b>M": (60, 0), "(not given)": (60, 1)}
    assert "Group 'F', 180 examples: balanced 100.0% (94.0% to" in capsys.readouterr().out
    assert "<b>M 60 0.0%" in Page(tmp_path / "s.not_private.html").text
    assert main([*command, "--group_column=row"]) == 1
    assert "300 groups" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("used", "judge"),
    [
        ("convnext_tiny", "dinov2_small"),
        ("dinov2_small", "resnet50"),
        ("facebook/dinov2-small", "resnet50"),
    ],
)
def test_the_pretrained_network_is_one_that_the_run_never_used(used, judge, stripes, tmp_path):
    samples = write_samples(tmp_path, ["a", "b"], stripes[0][:2], [0, 1], np.eye(2))
    header = {"labeller": {"backbones": [{"name": used, "input_size": 64, "sha256": "0"}]}}
    storage.save(tmp_path / runs.PROMPTS_FILE, "prompts", header, {})
    assert first_unused(TO_FINE_TUNE, open_samples(samples, {}).used) == judge


def test_what_does_not_fit_together_is_refused(stripes, model):
    for message, options in {
        "lacks": {"synthetic": stripes, "real": "digits:test"},
        "either --synthetic or --model": {"synthetic": stripes, "real": stripes, "model": model},
        "not to --model": {"model": model, "real": stripes, "train": stripes},
        "holds no samples": {"synthetic": model, "real": stripes},
        "no labels": {"synthetic": stripes, "real": (stripes[0], None)},
        "name no person": {"synthetic": stripes, "real": stripes, "person_pattern": "^1"},
    }.items():
        with pytest.raises(vpntk_jax.InputError, match=message):
            vpntk_jax.evaluate(**options)
