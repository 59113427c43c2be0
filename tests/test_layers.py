import chex
import numpy as np
import pytest

from vpntk_jax import layers


@pytest.mark.parametrize("side", [1, 2, 3, 4])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_matrix_forms_equal_the_convolution(side, size, stride):
    random = np.random.default_rng(0)
    maps = random.normal(size=(2, side, side, 3)).astype(np.float32)
    kernel = random.normal(size=(size, size, 3, 5)).astype(np.float32)
    expected = layers.convolve_padded(maps, kernel, stride, size // 2)
    chex.assert_trees_all_close(layers.convolve(maps, kernel, stride), expected, atol=1e-5)
