import jax
import numpy as np
from flax import nnx

from vpntk_jax.data.labels.classes import choose_classes
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.evaluation import lessons, training
from vpntk_jax.evaluation.models import SmallImageResNet


def test_crops_are_those_of_mirrored_padding():
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(5, 8, 8, 3), dtype=np.uint8)
    draws = lessons._draws(random, np.arange(5), 60)
    crops, targets = lessons._augmented(pixels, np.arange(5), draws[None])
    padded = np.pad(pixels, [(0, 0), (3, 3), (3, 3), (0, 0)], "reflect")
    expected = [padded[row, y : y + 8, x : x + 8][:, ::way] for row, y, x, way in draws]
    np.testing.assert_array_equal(crops[0], expected)
    np.testing.assert_array_equal(targets[0], draws[:, 0])


class Tiny(nnx.Module):
    def __init__(self, width, classes, rngs):
        self.norm, self.head = nnx.BatchNorm(3, rngs=rngs), nnx.Linear(3, classes, rngs=rngs)

    def __call__(self, maps, *, training):
        return self.head(self.norm(maps[:, 0, 0], use_running_average=not training))


def test_many_steps_a_dispatch_train_the_same_network(stripes, monkeypatch):
    source = open_images(stripes)
    monkeypatch.setitem(training._MODELS, "tiny", Tiny)
    settings = training.ScoringSettings(protocol="tiny", width=2, steps=8, batch_size=4)
    found = []
    for at_once in (1, 4):
        monkeypatch.setitem(lessons._STEPS_AT_ONCE, jax.default_backend(), at_once)
        found.append(
            training.train_scorer(source, choose_classes(source.labels), settings, 32, 0)(source)
        )
    np.testing.assert_allclose(*found, atol=1e-5)
    assert found[0].std(axis=0).min() > 4e-3


def test_the_full_protocol_has_resnet18s_parameters():
    width = training.scoring_settings("full", "fast", None).width
    model = nnx.eval_shape(lambda: SmallImageResNet(width, 10, nnx.Rngs(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param))) == 11_173_962
    images = np.zeros((2, 32, 32, 3), np.float32)
    assert jax.eval_shape(lambda model: model(images, training=False), model).shape == (2, 10)
