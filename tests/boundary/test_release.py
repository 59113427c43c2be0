"""The privacy claim of a release, checked from files to sums."""

import functools
import json
import math
import shutil

import chex
import numpy as np
import pytest

import vpntk_jax
from tests.privacy.test_budget import exact_delta
from vpntk_jax.disk import storage
from vpntk_jax.embedding import passes, settings
from vpntk_jax.files.release import read_release
from vpntk_jax.privacy.accountant import GaussianMechanism

WITH_CODES = functools.partial(vpntk_jax.ReleaseConfig, structure=False, codes=True)


@pytest.fixture
def sums_before_noise(monkeypatch, tmp_path_factory, any_weights):
    """Runs real releases, and returns each mechanism's spend and input.

    Later runs are handed the first run's noised outputs, as adaptive composition supposes.
    """
    outputs, seen, add_noise = {}, {}, GaussianMechanism.__call__

    def spy(mechanism, total):
        name = mechanism.spend.name
        if mechanism.spend.count > 1:
            name += f"/{sum(key.startswith(name) for key in seen)}"
        assert name not in seen
        seen[name] = (mechanism.spend, total.copy())
        if name not in outputs:
            outputs[name] = add_noise(mechanism, total)
        return outputs[name]

    monkeypatch.setattr(GaussianMechanism, "__call__", spy)

    def run(data, **options):
        seen.clear()
        out = run.out = tmp_path_factory.mktemp("out")
        any_weights("vit_s16")
        options = {"classes": ["across", "down"], "ledger": "none"} | options
        vpntk_jax.release(data, epsilon=10, out=out, weights=any_weights(), **options)
        return dict(seen)

    return run


def made_by(run):
    return read_release(storage.load(run.out / "release.safetensors", "release"))


def distances(first, second):
    """How far each sum moved, as a share of its declared sensitivity."""
    assert [spend for spend, _ in first.values()] == [spend for spend, _ in second.values()]
    return {
        name: np.linalg.norm(total - second[name][1]) / spend.sensitivity
        for name, (spend, total) in first.items()
    }


@pytest.mark.sensitivity
def test_removing_the_first_file_stays_within_every_sensitivity(
    sums_before_noise, photos, tmp_path
):
    fewer = shutil.copytree(photos, tmp_path / "fewer")
    min(fewer.rglob("*.png")).unlink()
    moved = distances(sums_before_noise(photos), sums_before_noise(fewer))
    assert sum(not name.startswith(("labeller/", "structure/", "survey/")) for name in moved) == 29
    assert {"survey/side", "survey/colour"} <= moved.keys()
    assert moved["labeller/gradients/0"] > 0.998
    assert max(moved.values()) <= 1
    assert min(share for name, share in moved.items() if name.startswith("sums/")) > 0.998


@pytest.mark.sensitivity
def test_a_person_adds_the_same_among_others_as_alone(
    sums_before_noise, stripes, tmp_path, monkeypatch
):
    """With codes, so that this release has every mechanism but the structure's."""
    monkeypatch.setattr(passes, "_SORTED_BYTES", 0)
    monkeypatch.setattr("vpntk_jax.commands.release.ReleaseConfig", WITH_CODES)
    monkeypatch.setattr("vpntk_jax.boundary.release.share_of_tones", lambda *_: 0.05)
    order = np.arange(150).reshape(2, 75).T.ravel()[:110]
    images, labels = stripes[0][order], stripes[1][order]
    persons = np.arange(110) % 11  # Each has images of both classes, in every batch.
    found = []
    for number, rows in enumerate([persons >= 0, persons > 0, persons == 0]):
        path = tmp_path / f"{number}.npz"
        np.savez(path, images=images[rows], labels=labels[rows], who=persons[rows])
        found.append(sums_before_noise(path, person_column="who"))
    whole, others, alone = found
    moved = distances(whole, others)
    assert {
        "labeller/images",
        "survey/turns",
        "codes/basis/moment",
        "tones/means/sums",
    } <= moved.keys()
    assert {"covariances/texture.stage1", "sums/texture.centre.pixels"} <= moved.keys()
    assert max(moved.values()) <= 1
    assert moved["counts"] == pytest.approx(0.5**0.5, abs=0.001)
    both = {name: (spend, total + alone[name][1]) for name, (spend, total) in others.items()}
    assert max(distances(whole, both).values()) < 1e-9


@pytest.mark.sensitivity
def test_wild_rows_stay_within_every_sensitivity(sums_before_noise, stripes):
    images, labels = stripes[0][60:90] / 255, stripes[1][60:90]
    without = sums_before_noise((images[1:], labels[1:]), ignore_checks=True)
    for value in (1e30, np.nan):
        images[0, ::2] = value
        moved = distances(sums_before_noise((images, labels), ignore_checks=True), without)
        assert max(moved.values()) <= (1 if math.isfinite(value) else 1e-9)


@pytest.mark.sensitivity
def test_an_image_contributes_the_same_bits_in_any_row(sums_before_noise, stripes, monkeypatch):
    """And whether or not it is kept in memory. Or rounding would add up over many images."""
    order = np.random.default_rng(0).permutation(150)
    shuffled = sums_before_noise((stripes[0][order], stripes[1][order]))
    monkeypatch.setattr(passes, "HELD_BYTES", 0)
    monkeypatch.setattr(passes, "_SORTED_BYTES", 0)
    assert max(distances(sums_before_noise(stripes), shuffled).values()) < 1e-10


@pytest.mark.sensitivity
def test_an_image_with_many_labels_stays_within_every_sensitivity(
    sums_before_noise, stripes, monkeypatch
):
    monkeypatch.setattr("vpntk_jax.commands.release.ReleaseConfig", WITH_CODES)
    images, hot = stripes[0][50:100], np.random.default_rng(0).integers(2, size=(50, 3))
    hot[0], hot[1] = 1, 0
    whole = sums_before_noise((images, hot), multi_label=True, classes=list("abc"))
    for row, shares in ((0, [3**-0.5] * 3 + [0]), (1, [0, 0, 0, 1])):
        kept = np.arange(50) != row
        fewer = sums_before_noise((images[kept], hot[kept]), multi_label=True, classes=list("abc"))
        moved = distances(whole, fewer)
        assert max(moved.values()) <= 1
        assert min(share for name, share in moved.items() if name.startswith("sums/")) > 0.998
        assert whole["counts"][1] - fewer["counts"][1] == pytest.approx(shares)
    made = made_by(sums_before_noise)
    assert (made.multi_label, len(made.classes), len(made.counts)) == (True, 3, 4)


def test_unlabelled_images_are_one_class_with_no_labeller(sums_before_noise, stripes, monkeypatch):
    monkeypatch.setattr("vpntk_jax.commands.release.ReleaseConfig", WITH_CODES)
    seen = sums_before_noise((stripes[0][25:125], None), framing="pad", classes=None)
    made = made_by(sums_before_noise)
    assert (made.classes, made.labeller, made.preparation.framing) == (("unlabelled",), None, "pad")
    assert seen["counts"][1] == pytest.approx([100]) and len(made.coding.sums) == 1
    assert sum(spend.rho for spend in made.privacy.mechanisms) == pytest.approx(made.privacy.rho)


def test_autodiff_gives_the_same_sums(sums_before_noise, stripes):
    few = stripes[0][70:80], stripes[1][70:80]
    moved = distances(sums_before_noise(few), sums_before_noise(few, ntk="autodiff"))
    assert max(moved.values()) < 1e-4


@pytest.mark.unseeded
def test_neighbours_and_reruns_differ_only_in_noised_values(finished_run, photos, tmp_path):
    fewer = shutil.copytree(photos, tmp_path / "fewer")
    min(fewer.rglob("*.png")).unlink()
    first = storage.load(finished_run / "release.safetensors", "release")
    terms = {"epsilon": 10, "classes": ["across", "down"], "ledger": "none"}
    for data, out in ((fewer, tmp_path / "neighbour"), (photos, tmp_path / "same seed")):
        second = storage.load(vpntk_jax.release(data, out=out, **terms), "release")
        noised = dict.fromkeys(["explained", "privacy"])  # Noised answers choose the shares.
        assert first.header | noised == second.header | noised
        chex.assert_trees_all_equal_shapes_and_dtypes(first.arrays, second.arrays)
        chex.assert_trees_all_equal(first.section("networks"), second.section("networks"))
        sections = {name.split("/")[0] for name in first.arrays}
        assert sections == {"networks", "counts", "centres", "scales", "sums", "labeller"}
        assert np.mean(first.arrays["labeller/weights"] != second.arrays["labeller/weights"]) > 0.99
        assert np.all(first.arrays["counts"] != second.arrays["counts"])
        for entry in first.header["privacy"]["mechanisms"]:
            if entry["name"].startswith("sums/"):
                gap = first.arrays[entry["name"]] - second.arrays[entry["name"]]
                assert gap.std() > 0.97 * 2**0.5 * entry["noise_stddev"]


def test_privacy_json_recomputes_to_its_claim(finished_run):
    report = json.loads((finished_run / "privacy.json").read_text())
    rho = sum(
        m["count"] * (m["sensitivity"] / m["noise_stddev"]) ** 2 / 2 for m in report["mechanisms"]
    )
    assert 0.999e-5 < exact_delta(10, rho) <= 1e-5
    claim = {key: report[key] for key in report.keys() - {"mechanisms", "rho", "occasion"}}
    assert claim == {
        "epsilon": 10,
        "delta": 1e-5,
        "neighbours": "add_remove",
        "unit": "image",
        "private": True,
        "class_names_source": "given",
    }


def test_given_classes_fix_the_shape_and_hide_other_labels(photos, resnet, tmp_path):
    options = {"classes": ["down", "none"], "method": "dp_merf", "neighbours": "add_remove"}
    options |= {"ledger": "none", "ignore_checks": True}
    path = vpntk_jax.release(photos, epsilon=10, out=tmp_path, channels=1, **options)
    stored = storage.load(path, "release")
    assert stored.header["privacy"]["class_names_source"] == "given"
    assert b"across" not in path.read_bytes()
    chex.assert_trees_all_close(stored.arrays["counts"], np.array([75.0, 0]), atol=35)
    chex.assert_shape(stored.arrays["sums/plain.pixels"], (2, None, 1))
    chex.assert_shape(stored.arrays["centres/plain.pixels"], (32 * 32,))


@pytest.mark.sensitivity
def test_the_papers_release_is_one_gaussian_of_two_sigma(sums_before_noise, stripes):
    images, labels = stripes[0][65:85].copy(), stripes[1][65:85]
    first = sums_before_noise((images, labels), method="paper")
    images[0] = 255
    (moved,) = distances(first, sums_before_noise((images, labels), method="paper")).values()
    ((spend, _),) = first.values()
    assert spend.noise_stddev == pytest.approx(2 * 0.499889, rel=0.002)
    assert 0.1 < moved <= 1


def test_a_transformer_serves_too(pretrained, stripes, tmp_path):
    pretrained("dinov2_small", 28)
    few = stripes[0][70:80], stripes[1][70:80]
    terms = {"epsilon": 1, "classes": ["across", "down"], "ledger": "none"}
    path = vpntk_jax.release(few, out=tmp_path, backbone="dinov2_small", **terms)
    chex.assert_shape(storage.load(path, "release").arrays["sums/whole.stage4"], (2, None, 385))


def test_too_large_a_release_is_refused(photos, resnet, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "MAX_RELEASE_VALUES", 1000)
    with pytest.raises(vpntk_jax.InputError, match="limit"):
        vpntk_jax.release(photos, epsilon=1, out=tmp_path, classes=["across", "down"])
