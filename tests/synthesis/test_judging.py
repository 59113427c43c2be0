import dataclasses
import pathlib
import shutil

import numpy as np
import pytest

from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.synthesis import judging

NOISE = np.random.default_rng(0).integers(100, size=(40, 32, 32, 1))
LABELS = np.arange(40) % 2
VARIED = NOISE + 100 * LABELS[:, None, None, None]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """`fitted(sizes)` has the classes clear and spot, and ε = 1."""
    folder = tmp_path_factory.mktemp("fitted")
    shutil.unpack_archive(pathlib.Path(__file__).parents[1] / "stored" / "version3.zip", folder)
    stored = load_fitted(folder / "prompts.safetensors")
    privacy = dataclasses.replace(stored.privacy, rho=make_budget(epsilon=1).rho)
    return lambda *sizes: dataclasses.replace(stored, privacy=privacy, counts=np.array(sizes))


def by_brightness(pixels):
    return np.outer(pixels.mean(axis=(1, 2, 3)) - 100, [-1, 1])


def verdict(fitted, pixels=VARIED, scorer=by_brightness):
    samples = [Sample(label, image, None) for label, image in zip(LABELS, pixels, strict=True)]
    return judging.verdict_on(fitted, judging.evidence_of(fitted, scorer, samples))


@pytest.mark.parametrize(
    ("sizes", "level"),
    [((1100, 2900), "good"), ((270, 730), "doubtful"), ((60, 5000), "poor"), ((-3, 9), "poor")],
)
def test_the_noised_sizes_get_the_verdict_that_was_forecast(fitted, sizes, level):
    assert verdict(fitted(*sizes)).level == level
    assert (
        judging.outlook_for(max(sizes[0], 1), make_budget(epsilon=1), "image")["verdict"] == level
    )


def test_one_picture_in_other_light_is_poor(fitted):
    alike = NOISE[0] * np.linspace(0.7, 1, 40)[:, None, None, None]
    found = verdict(fitted(5000, 5000), np.where(LABELS[:, None, None, None], VARIED, alike))
    assert found.level == "poor"
    assert "nearly one picture: clear." in str(found)


def test_classes_that_the_labeller_cannot_tell_apart_are_poor_but_its_bias_is_no_fault(fitted):
    def blind(pixels):
        return np.eye(2)[np.arange(len(pixels)) // 2 % 2]

    found = verdict(fitted(5000, 5000), scorer=blind)
    assert found.level == "poor"
    assert "cannot tell these classes' samples from others: clear, spot." in str(found)
    biased = verdict(fitted(5000, 5000), scorer=lambda x: by_brightness(x) / 100 + [0, 9])
    assert biased.level == "good"


def test_small_classes_that_are_also_much_alike_are_poor(fitted):
    alike = NOISE[0] + 0.28 * NOISE + 100 * LABELS[:, None, None, None]
    assert verdict(fitted(5000, 5000), alike).level == "doubtful"
    assert verdict(fitted(290, 280), alike).level == "poor"


def test_no_run_is_called_good_before_its_samples_are_seen(fitted):
    assert judging.verdict_on(fitted(5000, 5000)) is None
    assert judging.verdict_on(fitted(50, 50)).level == "poor"


@pytest.mark.parametrize("neighbours", ["add_remove", "replace_one"])
@pytest.mark.parametrize("size", [20, 270, 700])
def test_the_size_and_the_epsilon_that_would_do_do_and_hardly_more(size, neighbours):
    def outlook(size, epsilon):
        return judging.outlook_for(
            size, make_budget(epsilon=epsilon, neighbours=neighbours), "image"
        )

    enough, epsilon = (outlook(size, 1)[f"enough_{name}"] for name in ("per_class", "epsilon"))
    assert outlook(enough, 1)["verdict"] == outlook(size, epsilon)["verdict"] == "good"
    assert outlook(0.9 * enough, 1)["verdict"] == outlook(size, 0.9 * epsilon)["verdict"] != "good"
