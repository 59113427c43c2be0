import csv
import dataclasses
import errno
import shutil

import chex
import huggingface_hub
import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.classifier.labeller import scorer_of
from vpntk_jax.core.synthesis import FitConfig, task_for
from vpntk_jax.data.formats.pictures import square_pixels
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.files import gallery, runs
from vpntk_jax.files.prompts import load_fitted, save_fitted
from vpntk_jax.files.release import Release
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.synthesis import algorithm


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


@pytest.mark.parametrize(
    ("in_smallest_classes", "given", "steps"),
    [
        ((-1, 0.5), None, 120),
        ((2, 2), None, 240),
        ((0, 100), None, 1200),
        ((1000, 1000), None, 3000),
        ((2, 2), 5000, 5000),
    ],
)
def test_noise_shortens_a_fit_unless_its_length_is_given(
    finished_run, in_smallest_classes, given, steps
):
    release = Release.load(finished_run)
    counts = np.array(in_smallest_classes) * release.privacy.smallest_useful_class
    release = dataclasses.replace(release, counts=counts)
    assert task_for(release, None, None, FitConfig(steps=given)).settings.steps == steps


def test_a_run_leaves_its_files_and_no_trace_of_the_data(finished_run, photos):
    files = contents(finished_run)
    images = [name for name in files if name.startswith("images/")]
    assert files.keys() - images == {
        "release.safetensors",
        "prompts.safetensors",
        "privacy.json",
        "grid.png",
        "labels.csv",
        "report.html",
        "README.md",
    }
    assert sorted(name.split("/")[1] for name in images) == ["across"] * 11 + ["down"] * 10
    chex.assert_shape(np.asarray(Image.open(finished_run / images[0])), (32, 32, 3))
    assert not any(
        b"secret" in content or photos.name.encode() in content for content in files.values()
    )


def test_the_fit_lowers_the_loss(finished_run):
    losses = load_fitted(finished_run / "prompts.safetensors").losses
    assert losses[-3:].mean() < losses[:3].mean() - 0.04


def test_a_killed_fit_resumes_to_the_same_prompts_and_samples(finished_run, tmp_path, monkeypatch):
    taken, step = [], algorithm._stretch

    def dying_step(kernel, key, state, *rest):
        taken.append(int(state.step))
        if len(taken) == 6:
            raise KeyboardInterrupt
        return step(kernel, key, state, *rest)

    monkeypatch.setattr("vpntk_jax.commands.fit._SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(algorithm, "_stretch", dying_step)
    with pytest.raises(KeyboardInterrupt):
        vpntk_jax.fit(finished_run, out=tmp_path, steps=12)
    vpntk_jax.sample(vpntk_jax.fit(finished_run, out=tmp_path, steps=12), out=tmp_path, count=21)
    assert taken == [*range(6), *range(5, 12)]
    found, expected = contents(tmp_path), contents(finished_run)
    # The report lists the checksum of the release, which only one of the folders holds.
    del expected["release.safetensors"], expected["report.html"], found["report.html"]
    assert found == expected


def test_a_fit_is_traced_once(finished_run, tmp_path, monkeypatch):
    """With a seed of its own, for which no earlier fit has compiled, and a cheap loss."""
    traces = []

    def loss(_, trained, memory, *__):
        traces.append(1)
        return trained.latent["shift"].sum(), memory

    monkeypatch.setattr("vpntk_jax.synthesis.matching.Matching.loss", loss)
    vpntk_jax.fit(finished_run, out=tmp_path, steps=5, site="latent", mapping="random", seed=77)
    assert len(traces) == 1


def test_held_out_labels_need_their_images(photos, tmp_path):
    with pytest.raises(InputError, match="--holdout, which is missing"):
        vpntk_jax.synthesize(photos, epsilon=1, out=tmp_path, holdout_labels="labels.csv")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"steps": 0}, "steps"),
        ({"count": 0}, "count"),
        ({"loss": "l2"}, "loss"),
        ({"generator": "both"}, "no longer"),
        ({"generator": "nowhere/"}, "nowhere"),
        ({"generator": "pool:PHOTOS"}, "sensitive"),
        ({"generator": "structure", "method": "paper"}, "no structure"),
        ({"site": "feature", "method": "dp_merf"}, "no features"),
    ],
)
def test_what_a_fit_would_refuse_stops_before_the_spend(
    photos, finished_terms, tmp_path, monkeypatch, wrong, cause
):
    monkeypatch.setattr("vpntk_jax.commands.synthesize.release_into", None)
    if wrong.get("generator") == "pool:PHOTOS":
        wrong = {"generator": f"pool:{photos}"}
    with pytest.raises(InputError, match=cause):
        vpntk_jax.synthesize(photos, out=tmp_path, **finished_terms, **wrong)


def test_the_verdict_leads_the_report_the_card_and_the_terminal(run, caplog):
    fitted = load_fitted(run / "prompts.safetensors")
    tiny = dataclasses.replace(fitted, sizes_over_noise=np.array([3.0, 900]))
    save_fitted(run / "prompts.safetensors", tiny)
    vpntk_jax.sample(run, out=run, count=4)
    page, headline = (run / "report.html").read_text("utf-8"), "unlikely to teach their classes"
    assert page.index(headline) < page.index("<h2")
    assert headline in (run / "README.md").read_text("utf-8")
    assert headline in caplog.text and "too small for this epsilon: across." in caplog.text


def test_running_again_spends_nothing(run, photos, finished_terms, monkeypatch):
    before = contents(run)
    (run / "privacy.json").unlink()  # As after a kill just behind the release.
    monkeypatch.setattr(Account, "gaussian", None)
    vpntk_jax.synthesize(photos, out=run, steps=12, count=21, **finished_terms)
    assert contents(run) == before


@pytest.mark.parametrize(
    "change",
    [
        {"epsilon": 9},
        {"delta": 1e-6},
        {"channels": 1},
        {"quality": "standard"},
        {"seed": 1},
        {"size": 64},
        {"neighbours": "replace_one"},
        {"classes": ["down", "across"]},
    ],
)
def test_other_settings_are_an_error_and_lose_nothing(run, photos, finished_terms, change):
    before = contents(run)
    with pytest.raises(InputError, match=f"{next(iter(change))} was"):
        vpntk_jax.synthesize(photos, out=run, **finished_terms | change)
    assert contents(run) == before


def test_a_damaged_or_removed_release_is_not_made_again(run, photos, finished_terms):
    (run / "release.safetensors").write_bytes(b"damaged")
    with pytest.raises(InputError, match="damaged"):
        vpntk_jax.release(photos, out=run, **finished_terms)
    (run / "release.safetensors").unlink()
    with pytest.raises(InputError, match="earlier run"):
        vpntk_jax.release(photos, out=run, **finished_terms)


def test_two_spends_never_share_a_folder(run, tmp_path):
    release = Release.load(run)
    other = dataclasses.replace(release, counts=release.counts + 1, stored_checksum=None)
    other = other.save(tmp_path / "other")
    with pytest.raises(InputError, match="another spend"):
        vpntk_jax.fit(other, out=run)
    with pytest.raises(InputError, match="another spend"):
        vpntk_jax.sample(run, out=other.parent)


def test_results_cannot_land_among_the_sensitive_images(photos):
    with pytest.raises(InputError, match="inside the sensitive data"):
        vpntk_jax.release(photos, epsilon=1, out=photos / "run")


def test_two_runs_at_once_cannot_both_spend(photos, resnet, finished_terms, tmp_path):
    with runs.locked(tmp_path), pytest.raises(InputError, match="another run"):
        vpntk_jax.release(photos, out=tmp_path, **finished_terms)


def test_sampling_replaces_its_own_images_and_no_others(run):
    images = vpntk_jax.sample(run, out=run, count=4, seed=1)
    assert len(list(images.rglob("*.png"))) == 4
    (images / "down" / "mine.png").write_text("precious")
    with pytest.raises(InputError, match=r"mine\.png"):
        vpntk_jax.sample(run, out=run, count=4)
    assert (images / "down" / "mine.png").read_text() == "precious"


def test_class_names_stay_text_in_folders_and_the_grid(tmp_path):
    names = ["../x", "<script>", "=1+1", "$\\oops$", "猫"]
    samples = [
        Sample(label, np.zeros((32, 32, 1), np.uint8), np.eye(5)[label]) for label in range(5)
    ]
    gallery.write_gallery(tmp_path / "out", names, samples)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert sorted(open_images(tmp_path / "out" / "images").labels) == sorted(names)
    table = tmp_path / "out" / "labels.csv"
    assert not any(
        cell.startswith("=")
        for row in csv.reader(table.read_text("utf-8").splitlines())
        for cell in row
    )
    assert sorted(open_images(tmp_path / "out" / "images", labels=table).labels) == sorted(names)


def test_no_picture_in_the_grid_covers_a_long_class_name(tmp_path):
    black = Sample(0, np.zeros((32, 32, 1), np.uint8), np.ones(1))
    gallery.write_gallery(tmp_path, ["invasive ductal carcinoma, grade three"], [black])
    with Image.open(tmp_path / "grid.png") as grid:
        blank = (np.asarray(grid) == 255).all(axis=(0, 2))
    assert len(blank) > 300 and blank[-70:-66].all()


def test_a_users_own_label_table_is_not_replaced(run):
    (run / "labels.csv").write_text("file,label,p_value\nmine.png,cat,0.03\n")
    with pytest.raises(InputError, match=r"labels\.csv"):
        vpntk_jax.sample(run, out=run, count=4)


def test_soft_labels_agree_with_the_labels_and_follow_the_labeller(finished_run, stripes):
    with (finished_run / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(row["file"].split("/")[1] == row["label"] for row in rows)
    score = scorer_of(load_fitted(finished_run / "prompts.safetensors").labeller, None)
    pixels = np.stack([Image.open(finished_run / row["file"]) for row in rows])
    written = np.array([[row["p_across"], row["p_down"]] for row in rows], float)
    assert [("across", "down")[c] for c in written.argmax(axis=1)] == [r["label"] for r in rows]
    assert written.sum(axis=0) == pytest.approx([11, 10], rel=0.02)
    assert np.corrcoef(np.diff(np.log(written + 1e-5)).T, np.diff(score(pixels)).T)[0, 1] > 0.7
    real = np.stack([square_pixels(Image.fromarray(image), 32, 3) for image in stripes[0][45:105]])
    assert np.mean(score(real).argmax(axis=1) == (np.arange(60) >= 30)) > 0.9


def test_noised_proportions_follow_the_counts_and_lose_no_class(run):
    fitted = load_fitted(run / "prompts.safetensors")
    save_fitted(
        run / "prompts.safetensors", dataclasses.replace(fitted, counts=np.array([-4, 90.0]))
    )
    images = vpntk_jax.sample(run, out=run, count=12, proportions="noised")
    assert [len(list((images / name).iterdir())) for name in fitted.classes] == [1, 11]


def test_sampling_stops_without_its_labeller_and_loses_nothing(run, monkeypatch):
    before = contents(run)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(InputError, match="--weights"):
        vpntk_jax.sample(run, out=run, count=4)
    assert contents(run) == before


def test_a_full_disk_leaves_the_earlier_samples_whole(run, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(run)
    monkeypatch.setattr(Image.Image, "save", full)
    with pytest.raises(OSError, match="No space"):
        vpntk_jax.sample(run, out=run, count=4)
    assert contents(run) == before
