import chex
import jax
import numpy as np
import pytest

from vpntk_jax.models import layers
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.runtime import winograd


@pytest.mark.parametrize(
    ("height", "width", "zoom"), [(4, 4, 1), (12, 8, 1), (7, 14, 1), (2, 2, 2), (5, 8, 2)]
)
def test_it_equals_the_definition_and_so_do_its_gradients(height, width, zoom):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=s).astype("f") for s in [(2, height, width, 3), (3, 3, 3, 5)]]

    def definition(maps, kernel):
        return layers.convolve_padded(maps.repeat(zoom, 1).repeat(zoom, 2), kernel, 1, 1)

    def results(convolve, *inputs):
        found, backward = jax.vjp(convolve, *inputs)
        return found, backward(found / found.size**0.5)

    results = jax.jit(results, static_argnums=0)
    found = results(lambda *x: winograd.convolve(*x, zoom), *inputs)
    forward = jax.jit(winograd.convolve, static_argnums=2)(*inputs, zoom)  # A form of its own.
    expected = results(definition, *inputs)
    chex.assert_trees_all_close((found, forward), (expected, expected[0]), atol=2e-4, rtol=1e-4)


@pytest.mark.sensitivity
@pytest.mark.parametrize(("batch", "side"), [(16, 7), (4, 28), (2, 20), (7, 16)])
def test_it_passes_the_row_check_and_a_bad_image_changes_no_other(batch, side):
    random, shapes = np.random.default_rng(0), [(batch, side, side, 64), (3, 3, 64, 64)]
    maps, kernel = (random.normal(size=shape).astype("f") for shape in shapes)
    program = RowProgram(lambda kernel, batch: winograd.convolve(batch["maps"], kernel), kernel)
    clean = np.asarray(program({"maps": maps}))
    maps[1] = np.nan
    found = np.asarray(program({"maps": maps}))
    np.testing.assert_array_equal(np.delete(found, 1, axis=0), np.delete(clean, 1, axis=0))
