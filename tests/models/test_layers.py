import chex
import jax
import numpy as np
import pytest

from vpntk_jax.models import layers


@pytest.mark.parametrize("side", [1, 2, 3, 4])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_matrix_forms_equal_the_convolution(side, size, stride):
    random = np.random.default_rng(0)
    maps = random.normal(size=(2, side, side, 3)).astype(np.float32)
    kernel = random.normal(size=(size, size, 3, 5)).astype(np.float32)
    expected = layers.convolve_padded(maps, kernel, stride, size // 2)
    chex.assert_trees_all_close(layers.convolve(maps, kernel, stride), expected, atol=1e-5)


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_a_frozen_kernels_matrix_equals_the_convolution(side, stride):
    random = np.random.default_rng(0)
    maps, kernel = (random.normal(size=s).astype("f") for s in [(2, side, side, 3), (3, 3, 3, 5)])
    expected = layers.convolve_padded(maps, kernel, stride, 1).reshape(2, -1)
    found = maps.reshape(2, -1) @ layers.convolution_matrix(kernel, side, stride)
    chex.assert_trees_all_close(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("maps", "size", "outputs"),
    [
        ((2, 6, 5, 3), 3, 4),
        ((6, 20, 20, 1), 3, 16),  # Several parts, with a thin input.
        ((3, 6, 8, 17), 5, 2),
        ((2, 5, 6, 5), 3, 4),
    ],
)
def test_the_written_out_gradients_equal_the_convolutions(maps, size, outputs):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=s).astype("f") for s in (maps, (size, size, maps[-1], outputs))]

    def results(convolve):
        found, backward = jax.vjp(convolve, *inputs)
        return found, backward(found / found.size**0.5)

    expected = jax.jit(lambda: results(lambda *x: layers.convolve_padded(*x, 1, size // 2)))()
    found = jax.jit(lambda: results(layers.convolve))()
    chex.assert_trees_all_close(found, expected, atol=2e-4, rtol=1e-4)


def test_doubling_equals_a_bilinear_resize():
    maps = np.random.default_rng(0).normal(size=(2, 3, 3, 2)).astype("f")
    chex.assert_trees_all_close(
        jax.jit(layers.double_bilinear)(maps), layers.resize(maps, 6), atol=1e-6
    )


@pytest.mark.parametrize("side", [2, 9])
def test_shifted_multiply_adds_equal_the_depthwise_convolution(side, monkeypatch):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=s).astype("f") for s in [(2, side, side, 4), (7, 7, 4)]]

    def results():
        found, backward = jax.vjp(layers.convolve_depthwise, *inputs)
        return found, backward(inputs[0])

    found = jax.jit(lambda: results())()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    chex.assert_trees_all_close(found, jax.jit(lambda: results())(), atol=1e-4)
