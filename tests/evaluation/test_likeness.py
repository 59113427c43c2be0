import numpy as np
import pytest

from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.evaluation import likeness


def discs(count, seed, spread=8):
    centres = 16 + np.random.default_rng(seed).uniform(-spread, spread, (2, count, 1, 1))
    y, x = np.mgrid[:32, :32]
    return (200 * np.exp(-((y - centres[0]) ** 2 + (x - centres[1]) ** 2) / 50)).astype(np.uint8)


def source(images):
    return open_images((images, None))


def test_layout_ignores_lighting_and_tells_sameness_from_misshape():
    real = source(discs(200, 0))
    dimmer, alike, inverted = (
        likeness.layout_scores(source(images), real, 0)
        for images in (discs(300, 1) // 2 + 50, discs(200, 1, spread=2), 255 - discs(200, 1))
    )
    assert dimmer["layout_images"] == 200
    assert min(dimmer["layout_precision"], dimmer["layout_recall"], alike["layout_precision"]) > 0.9
    assert alike["layout_recall"] < 0.2
    assert inverted["layout_precision"] == 0


def test_a_copied_training_image_is_found_and_comes_first(monkeypatch):
    monkeypatch.setattr(likeness, "_BATCH_SIZE", 16)
    training, samples, test = np.random.default_rng(0).integers(256, size=(3, 50, 32, 32))
    samples[7] = training[41] // 2
    matches = likeness.nearest_matches(source(samples), source(test), source(training), 0)
    assert (matches[0].rows[0], matches[0].training_rows[0]) == (7, 41)
    scores = likeness.nearest_scores(*matches)
    assert (scores["synthetic"]["copies"], scores["test"]["copies"]) == (1, 0)
    assert scores["sample_is_closer"] == pytest.approx(0.5, abs=0.15)
