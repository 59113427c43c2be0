"""The classifiers that score synthetic images, both trained from scratch."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps, convolve

_POOLED_LAYERS = (0, 1, 3)
_RESIDUAL_LAYERS = (2, 4)


class _NormedConvolution(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, size: int = 3, stride: int = 1):
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs(), (size, size, inputs, outputs)))
        self.norm, self.stride = nnx.BatchNorm(outputs, momentum=0.9, rngs=rngs), stride

    def __call__(self, maps: Maps, training: bool) -> Maps:
        outputs = convolve(maps, self.kernel[...], self.stride)
        return self.norm(outputs, use_running_average=not training)


class SmallCnn(nnx.Module):
    def __init__(self, width: int, classes: int, rngs: nnx.Rngs):
        widths = [3, *(width * factor for factor in (1, 2, 2, 4, 4))]
        self.layers = nnx.List(_NormedConvolution(*p, rngs) for p in itertools.pairwise(widths))
        self.head = nnx.Linear(widths[-1], classes, rngs=rngs)

    def __call__(self, maps: Maps, *, training: bool) -> Float[Array, "batch class"]:
        for number, layer in enumerate(self.layers):
            outputs = layer(maps, training)
            if number in _POOLED_LAYERS:  # Before the ReLU, which gives the same for less.
                outputs = _max_pool(outputs)
            outputs = jax.nn.relu(outputs)
            maps = maps + outputs if number in _RESIDUAL_LAYERS else outputs
        return self.head(maps.mean(axis=(1, 2)))


class _Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs):
        widens = outputs > inputs
        self.first = _NormedConvolution(inputs, outputs, rngs, stride=1 + widens)
        self.second = _NormedConvolution(outputs, outputs, rngs)
        self.shortcut = _NormedConvolution(inputs, outputs, rngs, 1, 2) if widens else None

    def __call__(self, maps: Maps, training: bool) -> Maps:
        path = self.second(jax.nn.relu(self.first(maps, training)), training)
        return jax.nn.relu(path + (self.shortcut(maps, training) if self.shortcut else maps))


class SmallImageResNet(nnx.Module):
    """ResNet18 in its usual form for 32 px: a 3×3 stem, and no pooling after it."""

    def __init__(self, width: int, classes: int, rngs: nnx.Rngs):
        widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        self.stem = _NormedConvolution(3, width, rngs)
        self.blocks = nnx.List(_Block(*pair, rngs) for pair in itertools.pairwise(widths))
        self.head = nnx.Linear(widths[-1], classes, rngs=rngs)

    def __call__(self, maps: Maps, *, training: bool) -> Float[Array, "batch class"]:
        maps = jax.nn.relu(self.stem(maps, training))
        for block in self.blocks:
            maps = block(maps, training)
        return self.head(maps.mean(axis=(1, 2)))


Model = SmallCnn | SmallImageResNet


def _max_pool(maps: Maps) -> Maps:
    batch, side, _, channels = maps.shape
    return jnp.max(maps.reshape(batch, side // 2, 2, side // 2, 2, channels), axis=(2, 4))
