import numpy as np
import pytest

from vpntk_jax.privacy.row_check import RowProgram


def stages(backbone, columns):
    return backbone.stages(columns["images"])


@pytest.mark.sensitivity
@pytest.mark.parametrize(
    ("name", "size", "channels"),
    [("resnet18", 32, 3), ("resnet18", 64, 1), ("convnext_tiny", 40, 3)],
)
def test_every_form_of_convolution_passes_the_row_check(any_backbone, name, size, channels):
    images = np.random.default_rng(0).uniform(-1, 1, (8, size, size, channels)).astype("f")
    program = RowProgram(stages, any_backbone(name, size)[0])
    forwards, backwards = (program({"images": x})[-1] for x in (images, images[::-1]))
    np.testing.assert_array_equal(forwards, backwards[::-1])
