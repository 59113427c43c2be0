import jax
import numpy as np
import pytest

from vpntk_jax.structure import cosines, poses


def test_coefficients_give_the_image_back_and_do_not_depend_on_its_side_or_channels():
    coarse = np.random.default_rng(0).normal(size=(2, 20)).astype(np.float32)
    small, large = (cosines.to_images(coarse, side, 1, np) for side in (32, 64))
    np.testing.assert_allclose(cosines.to_coefficients(small)[:, :20], coarse, atol=1e-4)
    np.testing.assert_allclose(large.reshape(2, 32, 2, 32, 2, 1).mean((2, 4)), small, atol=0.1)
    in_colour = cosines.to_coefficients(small.repeat(3, axis=-1))
    assert np.linalg.norm(in_colour) == pytest.approx(np.linalg.norm(coarse), rel=1e-4)


@pytest.mark.parametrize("channels", [1, 3])
def test_alignment_explains_a_shift_and_a_tint_and_posing_puts_them_back(scans, channels):
    template = (scans[0][::2].mean(axis=0) / 127.5 - 1)[None, ..., None].repeat(channels, axis=-1)
    template = template.astype(np.float32)
    image = np.roll(template, 2, axis=2) + np.float32([0.2, 0, -0.1][:channels])
    pose, change = jax.jit(poses.align)(poses.aligner_for(template, 0.4), image, np.zeros(1, int))
    assert change.std() < (image - template).std(axis=(1, 2)).mean() / 3
    assert np.abs(jax.jit(poses.posed)(template, change, pose)[0] - image).mean() < 0.02


def test_posing_undoes_standardising():
    down, across = np.indices((32, 32))
    image = np.exp(-(((down - 13) / 7) ** 2) - ((across - 18) / 9) ** 2)[None, ..., None] - 0.8
    pose, standard = jax.jit(poses.standardised)(image.astype(np.float32))
    assert np.unravel_index(standard.argmax(), (32, 32)) == pytest.approx((15.5, 15.5), abs=1.5)
    assert np.abs(jax.jit(poses.posed)(standard, 0 * standard, pose)[0] - image).mean() < 0.01
