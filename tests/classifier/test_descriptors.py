import jax
import numpy as np

from vpntk_jax.classifier import prior
from vpntk_jax.classifier.descriptors import descriptor
from vpntk_jax.data.formats.pictures import to_signed


def test_a_prior_marks_the_spreads_and_keeps_the_marks_in_a_file(pretrained):
    backbone = pretrained("vit_s16", 32)[0]
    found = np.asarray(jax.jit(descriptor)(backbone, to_signed(prior.made_up_images(32)[:8])))
    marks = prior.from_json(prior.to_json(prior.prior_of(backbone, found, 32))).spreads
    # Of a transformer's blocks, the means alone have negative values.
    positive = (found > 0).reshape(8, -1, 384).all(axis=(0, 2))
    np.testing.assert_array_equal(marks, positive.repeat(384))
    assert marks.dtype == bool and positive.sum() == 6
