import chex
import jax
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


def test_the_written_out_gradient_equals_the_convolutions():
    random = np.random.default_rng(0)
    inputs = [random.normal(size=shape).astype("f") for shape in [(2, 6, 5, 3), (3, 3, 3, 4)]]

    def gradients(convolve):
        return jax.jit(jax.grad(lambda *given: (convolve(*given) ** 2).mean(), (0, 1)))(*inputs)

    expected = gradients(lambda maps, kernel: layers.convolve_padded(maps, kernel, 1, 1))
    chex.assert_trees_all_close(gradients(layers.convolve), expected, atol=1e-5)


def test_doubling_equals_a_bilinear_resize():
    maps = np.random.default_rng(0).normal(size=(2, 3, 3, 2)).astype("f")
    chex.assert_trees_all_close(
        jax.jit(layers.double_bilinear)(maps), layers.resize(maps, 6), atol=1e-6
    )
