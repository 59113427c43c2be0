import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.loading import (
    is_same_backbone,
    load_backbone,
    nearest_input_size,
    reload_backbone,
)
from vpntk_jax.privacy.row_check import RowProgram

IMAGES = np.random.default_rng(0).uniform(-1, 1, (4, 16, 16, 3)).astype("f")


class Net(nnx.Module):
    def __init__(self, finish=lambda maps: maps, seed=0):
        rngs = nnx.Rngs(seed)
        self.convolution = nnx.Conv(3, 5, (3, 3), 2, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(5, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
        self.finish = finish

    def __call__(self, images):
        return self.finish(self.dropout(self.norm(self.convolution(images))))


class GreyLinen(linen.Module):
    features: int = 6

    @linen.compact
    def __call__(self, images):
        return linen.Dense(self.features)(images.reshape(len(images), -1))


def both(backbone, columns):
    return backbone.stages(columns["images"]), backbone.features(columns["images"])


@pytest.mark.parametrize(
    ("finish", "sides", "width"),
    [
        (lambda x: x, [8] * 4, 5),
        (lambda x: (x, x[:, ::2, ::2, :3]), [8, 8, 4, 4], 3),
        (lambda x: {"z": x, "a": x[:, ::2, ::2]}, [8, 8, 4, 4], 5),
        (lambda x: (x, x[:, 0, 0, :2]), [8] * 4, 2),
        (lambda x: x.reshape(len(x), -1, 5)[:, :17], [4] * 4, 5),
        (lambda x: x.mean((1, 2)).astype(jnp.bfloat16), [1] * 4, 5),
    ],
)
def test_any_output_gives_four_maps_and_a_vector(finish, sides, width):
    backbone, _ = load_backbone(Net(finish), 16)
    stages, features = jax.eval_shape(both, backbone, {"images": IMAGES[:, :9, :9, :1]})
    assert [maps.shape[1:3] for maps in stages] == [(side, side) for side in sides]
    chex.assert_shape(features, (4, width))
    chex.assert_type([*stages, features], np.float32)


def test_a_module_in_training_mode_runs_for_inference_and_is_left_alone():
    module = Net()
    backbone, _ = load_backbone(module, 16)
    _, found = RowProgram(both, backbone)({"images": IMAGES})
    assert not module.dropout.deterministic
    module.eval()
    chex.assert_trees_all_close(found, module(IMAGES).mean((1, 2)), atol=1e-6)


def test_its_own_methods_come_before_its_call():
    class Staged(Net):
        input_size = 16

        def stages(self, images):
            return [images[:, :side, :side] for side in (4, 3, 2, 1)]

        def features(self, images):
            return images[:, 0, :, 0]

    backbone, identity = load_backbone(Staged())
    assert (identity.name, identity.input_size) == ("module:Staged", 16)
    expected = tuple(Staged().stages(IMAGES)), IMAGES[:, 0, :, 0]
    chex.assert_trees_all_close(both(backbone, {"images": IMAGES}), expected, atol=1e-6)


def test_a_linen_module_of_one_size_and_one_channel():
    grey = IMAGES[..., :1]
    module = GreyLinen().bind(GreyLinen().init(jax.random.key(0), grey))
    assert nearest_input_size(module, 64) == 16
    _, identity = load_backbone(module)
    found = jax.jit(lambda b, x: b.features(x))(reload_backbone(identity, module), grey)
    chex.assert_trees_all_close(found, module(grey), atol=1e-5)


def test_only_the_same_weights_load_again():
    module = Net()
    backbone, identity = load_backbone(module, 16)
    module(IMAGES)  # Moves its running averages.
    assert is_same_backbone(identity, Net())
    again = reload_backbone(identity, ("a/folder", Net(seed=1), Net()))
    chex.assert_trees_all_close(again.features(IMAGES), backbone.features(IMAGES))
    for weights, cause in ((module, "another backbone"), (None, "pass that module")):
        with pytest.raises(InputError, match=cause):
            reload_backbone(identity, weights)


def test_a_module_that_mixes_images_fails_the_row_check():
    backbone, _ = load_backbone(Net(lambda maps: maps - maps.mean(0)), 16)
    with pytest.raises(InputError, match="row check failed"):
        RowProgram(both, backbone)({"images": IMAGES})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (GreyLinen, "bind"),
        (lambda: jnp.tanh, "NNX module or a bound Linen"),
        (nnx.Module, "needs one of the methods"),
        (lambda: Net(lambda maps: maps.sum(0)), "gave shapes"),
        (lambda: Net(lambda maps: maps.transpose(0, 3, 1, 2)), "channels last"),
    ],
)
def test_what_cannot_be_a_backbone_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        load_backbone(make(), 16)
