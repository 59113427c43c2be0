import jax
import numpy as np
from flax import nnx

from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.evaluation.fine_tuning import fine_tuned
from vpntk_jax.evaluation.lessons import lessons_of


class NearlyBlind(nnx.Module):
    """Its one feature is red plus green, and its weights are tiny."""

    def __init__(self):
        self.kernel = nnx.Param(np.float32([[1], [1], [0]]) / 1000)

    def features(self, images):
        return images.mean(axis=(1, 2)) @ self.kernel[...]


def test_the_backbone_learns_too_and_the_callers_copy_is_unchanged():
    """The classes differ in blue alone, which no head on the pretrained feature can tell."""
    labels = np.arange(200) % 2
    colours = np.random.default_rng(0).integers(125, 130, size=(200, 3))
    colours[:, 2] = 255 * labels
    source = open_images((np.tile(colours[:, None, None], (1, 8, 8, 1)).astype(np.uint8), labels))
    backbone = jax.device_put(NearlyBlind())
    scorer = fine_tuned(lessons_of(source, classes_of(source), 8), backbone, 200, 0)
    assert (scorer(source).argmax(axis=1) == labels).mean() > 0.95
    assert backbone.kernel[2, 0] == 0
