import numpy as np
import pytest

from vpntk_jax.synthesis.lighting import relit

RANDOM = np.random.default_rng(0)


def test_colour_images_get_other_exposures_and_tints():
    pixels = RANDOM.integers(60, 140, (2000, 1, 1, 3), np.uint8)
    logs = np.log(relit(pixels, RANDOM) / pixels)[:, 0, 0]
    assert logs.mean() == pytest.approx(0, abs=0.01)
    assert logs.mean(axis=1).std() == pytest.approx(np.hypot(0.12, 0.06 / 3**0.5), rel=0.1)
    assert (logs[:, 0] - logs[:, 1]).std() == pytest.approx(0.06 * 2**0.5, rel=0.1)


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_stays_grey_and_black_stays_black(channels):
    pixels = RANDOM.integers(256, size=(50, 4, 4, 1), dtype=np.uint8).repeat(channels, axis=-1)
    pixels[:, 0] = pixels[0] = 0
    result = relit(pixels, RANDOM)
    assert result.shape == pixels.shape and result.dtype == np.uint8
    assert (result == result[..., :1]).all() and not result[pixels == 0].any()
    assert (result != pixels).any()


def test_a_stain_gets_no_tint():
    pixels = RANDOM.integers(40, 60, (500, 1, 1, 3), np.uint8)
    gains = relit(pixels, RANDOM, photographs=False) / pixels
    assert gains.std() > 0.1 and np.ptp(gains, axis=-1).max() < 0.04


def test_highlights_can_be_kept_apart_from_white():
    pixels = np.broadcast_to(np.uint8([30, 200, 240])[:, None], (500, 1, 3, 1))
    plain, kept = (relit(pixels, np.random.default_rng(0), photo) for photo in (True, False))
    assert (plain[:, 0, 2] == 255).any() and (kept < 255).all()
    assert (np.diff(kept.astype(int), axis=2) > 0).all()
    np.testing.assert_allclose(kept[:, 0, 0], plain[:, 0, 0], atol=1)
