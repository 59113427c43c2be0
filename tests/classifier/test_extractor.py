import chex
import numpy as np
import pytest

from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.data.sources.opening import open_images


@pytest.mark.parametrize(("name", "size"), [("dinov2_small", 224), ("resnet50", 70)])
def test_an_image_has_the_same_bits_in_any_row(pretrained, stripes, name, size):
    """Or rounding would add up over the images that a removal moves to other rows."""
    extractor, images = Extractor(*pretrained(name, size)), stripes[0][:16]
    whole, rest = (extractor.readable(open_images((images[i:], None)))[1] for i in (0, 1))
    chex.assert_shape(whole, (16, extractor.backbone_width))
    chex.assert_trees_all_equal(whole[1:], rest)
    assert np.abs(whole[0] - whole[1]).max() > 0.01
