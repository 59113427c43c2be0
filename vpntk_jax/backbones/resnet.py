"""ResNet18 and ResNet50 (He et al., arXiv 1512.03385), from timm's checkpoints."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.backbones.base import IMAGENET_MEAN, IMAGENET_STDDEV, standardise_input
from vpntk_jax.backbones.checkpoint import Checkpoint
from vpntk_jax.layers import Maps, convolve

_BATCH_NORM_EPSILON = 1e-5


class _Convolution(nnx.Module):
    """A convolution with its batch norm's running averages folded in."""

    def __init__(
        self, checkpoint: Checkpoint, names: tuple[str, str], shape: tuple[int, ...], stride: int
    ):
        (convolution, norm), (size, inputs, outputs) = names, shape
        kernel = checkpoint.take(f"{convolution}.weight", outputs, inputs, size, size)
        gain, bias, mean, variance = (
            checkpoint.take(f"{norm}.{part}", outputs)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        checkpoint.drop([f"{norm}.num_batches_tracked"])
        gain = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        self.kernel = nnx.Param(jnp.asarray(kernel.transpose(2, 3, 1, 0) * gain))
        self.bias = nnx.Param(jnp.asarray(bias - mean * gain))
        self.stride = stride

    def __call__(self, maps: Maps) -> Maps:
        return convolve(maps, self.kernel[...], self.stride) + self.bias[...]


class _Block(nnx.Module):
    def __init__(
        self,
        checkpoint: Checkpoint,
        name: str,
        *,
        inputs: int,
        width: int,
        stride: int,
        bottleneck: bool,
    ):
        if bottleneck:
            plan = [
                ((1, inputs, width), 1),
                ((3, width, width), stride),
                ((1, width, 4 * width), 1),
            ]
        else:
            plan = [((3, inputs, width), stride), ((3, width, width), 1)]
        self.outputs = plan[-1][0][-1]
        self.path = nnx.List(
            _Convolution(checkpoint, (f"{name}.conv{i}", f"{name}.bn{i}"), shape, step)
            for i, (shape, step) in enumerate(plan, start=1)
        )
        names = (f"{name}.downsample.0", f"{name}.downsample.1")
        self.shortcut = (
            _Convolution(checkpoint, names, (1, inputs, self.outputs), stride)
            if inputs != self.outputs
            else None
        )

    def __call__(self, maps: Maps) -> Maps:
        shortcut = maps if self.shortcut is None else self.shortcut(maps)
        *inner, last = self.path
        for convolution in inner:
            maps = jax.nn.relu(convolution(maps))
        return jax.nn.relu(last(maps) + shortcut)


class ResNet(nnx.Module):
    """A `Backbone` whose feature is the mean of its last stage."""

    def __init__(
        self, checkpoint: Checkpoint, input_size: int, *, depths: tuple[int, ...], bottleneck: bool
    ):
        self.input_size = input_size
        self.stem = _Convolution(checkpoint, ("conv1", "bn1"), (7, 3, 64), 2)
        self.layers: nnx.List[nnx.List[_Block]] = nnx.List()
        channels = 64
        for stage, depth in enumerate(depths):
            blocks: nnx.List[_Block] = nnx.List()
            for index in range(depth):
                block = _Block(
                    checkpoint,
                    f"layer{stage + 1}.{index}",
                    inputs=channels,
                    width=64 << stage,
                    stride=2 if stage > 0 and index == 0 else 1,
                    bottleneck=bottleneck,
                )
                blocks.append(block)
                channels = block.outputs
            self.layers.append(blocks)
        checkpoint.drop(["fc.weight", "fc.bias"])

    def stages(self, images: Maps) -> tuple[Maps, ...]:
        maps = standardise_input(images, self.input_size, IMAGENET_MEAN, IMAGENET_STDDEV)
        maps = jax.nn.relu(_max_pool(self.stem(maps)))
        outputs = []
        for blocks in self.layers:
            for block in blocks:
                maps = block(maps)
            outputs.append(maps)
        return tuple(outputs)

    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        return self.stages(images)[-1].mean(axis=(1, 2))


def _max_pool(maps: Maps) -> Maps:
    """3×3 at stride 2, by slices, whose gradient is three times faster than a window's on a CPU."""
    side = maps.shape[1]
    maps = jnp.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        taps = [jax.lax.slice_in_dim(maps, start, start + side, 2, axis) for start in range(3)]
        maps = jnp.maximum(jnp.maximum(taps[0], taps[1]), taps[2])
    return maps
