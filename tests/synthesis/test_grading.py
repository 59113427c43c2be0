import numpy as np
import pytest
import scipy.ndimage

from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.structure.tones import Tones, mixed, tones_of
from vpntk_jax.synthesis.grading import Grader


def tiles(count, size, stain, blur, varied, seed):
    random = np.random.default_rng(seed)
    grain = scipy.ndimage.gaussian_filter(
        random.normal(size=(count, size, size, 3)), (0, blur, blur, 0)
    )
    grain = (
        (grain + grain[..., :1]) / grain.std() * np.exp(random.normal(2, varied, (count, 1, 1, 1)))
    )
    pixels = grain + stain + random.normal(0, 30 * varied, (count, 1, 1, 3))
    return pixels.clip(0, 255).astype(np.uint8)


def tones_like(pixels, trust=1.0):
    found = tones_of(to_signed(pixels))
    return Tones(found.mean(axis=0)[None], np.cov(found.T)[None], np.array([trust]))


@pytest.mark.parametrize("size", [32, 128])
def test_samples_that_are_too_alike_get_the_real_stains_and_sharpness(size):
    blur = max(size // 64, 1)
    real = tiles(60, size, [180, 120, 160], 1.2 * blur, 0.3, 0)
    samples, labels = tiles(60, size, [160, 125, 150], 1.4 * blur, 0.15, 1), np.zeros(30, int)
    grader = Grader(tones_like(real))
    graded = np.concatenate([grader(part, labels) for part in np.split(samples, 2)])
    before, found, wanted = (tones_of(to_signed(pixels)) for pixels in (samples, graded, real))
    for moment in (np.mean, np.std):
        gaps = [np.linalg.norm(moment(own, 0) - moment(wanted, 0)) for own in (before, found)]
        assert gaps[1] < gaps[0] / 2  # Moves are bounded, so some gap remains.


def test_black_and_white_stay_and_untrusted_tones_change_nothing():
    samples, labels = tiles(20, 32, [120, 100, 90], 1.5, 0.2, 0), np.zeros(20, int)
    samples[:, :4], samples[:, 4:8], samples[0] = 0, 255, 0
    real = tiles(40, 32, [150, 100, 140], 1, 0.3, 1)
    np.testing.assert_array_equal(Grader(tones_like(real))(samples, labels)[:, :8], samples[:, :8])
    np.testing.assert_array_equal(Grader(tones_like(real, trust=0))(samples, labels), samples)


def test_several_sites_tones_are_those_of_all_their_images():
    sites = [tiles(300, 32, stain, 1, 0.2, 0) for stain in ([180, 120, 160], [120, 120, 190])]
    found = mixed([tones_like(site) for site in sites], np.full((2, 1), 0.5))
    for own, wanted in zip(found, tones_like(np.concatenate(sites)), strict=True):
        np.testing.assert_allclose(own, wanted, atol=1e-3)
