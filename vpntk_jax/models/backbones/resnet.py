"""ResNets (He et al., arXiv 1512.03385), from timm's and transformers' checkpoints."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.backbones.base import IMAGENET, Scaling, in_float32, quarters
from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.layers import Maps, convolution_matrix, convolve

_BATCH_NORM_EPSILON = 1e-5


class Layout(NamedTuple):
    """What a checkpoint calls each convolution and its batch norm."""

    stem: tuple[str, ...]
    block: str
    path: tuple[str, ...]
    shortcut: tuple[str, ...]
    first_number: int  # Of stages, and of a block's convolutions.
    head: str


TIMM = Layout(
    ("conv1", "bn1"), "layer{}.{}", ("conv{}", "bn{}"), ("downsample.0", "downsample.1"), 1, "fc"
)
TRANSFORMERS = Layout(
    ("embedder.embedder.convolution", "embedder.embedder.normalization"),
    "encoder.stages.{}.layers.{}",
    ("layer.{}.convolution", "layer.{}.normalization"),
    ("shortcut.convolution", "shortcut.normalization"),
    0,
    "classifier.1",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    depths: tuple[int, ...]
    widths: tuple[int, ...]  # Of each stage's output.
    bottleneck: int | None = None  # How many times narrower a block of three is in its middle.
    stem_width: int = 64
    first_stride: int = 1
    stride_before_bottleneck: bool = False
    layout: Layout = TIMM
    scaling: Scaling = IMAGENET
    usual_size: int = 224
    size_step: int = 1

    def build(self, checkpoint: Checkpoint, input_size: int) -> "ResNet":
        return ResNet(checkpoint, input_size, self)


class _Convolution(nnx.Module):
    """A convolution with its batch norm's running averages folded in."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        names: tuple[str, ...],
        side: int,
        shape: tuple[int, ...],
        stride: int,
    ):
        (convolution, norm), (size, inputs, outputs) = names, shape
        kernel = checkpoint.take(f"{convolution}.weight", outputs, inputs, size, size)
        gain, bias, mean, variance = (
            checkpoint.take(f"{norm}.{part}", outputs)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        checkpoint.drop([f"{norm}.num_batches_tracked"])
        gain = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = kernel.transpose(2, 3, 1, 0) * gain
        if side <= 2 and size > 1:
            kernel = convolution_matrix(kernel, side, stride)
        self.kernel = nnx.Param(jnp.asarray(kernel))
        self.bias = nnx.Param(jnp.asarray(bias - mean * gain))
        self.stride, self.output_side = stride, -(-side // stride)

    def __call__(self, maps: Maps) -> Maps:
        kernel, side = self.kernel[...], self.output_side
        if kernel.ndim == 2:
            maps = (jax.lax.collapse(maps, 1) @ kernel).reshape(-1, side, side, len(self.bias[...]))
        else:
            maps = convolve(maps, kernel, self.stride)
        return maps + self.bias[...]


class _Block(nnx.Module):
    def __init__(
        self,
        checkpoint: Checkpoint,
        architecture: Architecture,
        stage: int,
        index: int,
        side: int,
        inputs: int,
    ):
        layout, outputs = architecture.layout, architecture.widths[stage]
        stride = 1 if index else 2 if stage else architecture.first_stride
        plan = [((3, inputs, outputs), stride), ((3, outputs, outputs), 1)]
        if architecture.bottleneck:
            width = outputs // architecture.bottleneck
            strides = (stride, 1, 1) if architecture.stride_before_bottleneck else (1, stride, 1)
            shapes = (1, inputs, width), (3, width, width), (1, width, outputs)
            plan = list(zip(shapes, strides, strict=True))
        block = layout.block.format(stage + layout.first_number, index)

        def named(parts: tuple[str, ...], number: int = 0) -> tuple[str, ...]:
            return tuple(f"{block}.{part.format(number)}" for part in parts)

        self.path: nnx.List[_Convolution] = nnx.List()
        self.output_side = side
        for number, step in enumerate(plan, start=layout.first_number):
            self.path.append(
                _Convolution(checkpoint, named(layout.path, number), self.output_side, *step)
            )
            self.output_side = self.path[-1].output_side
        self.shortcut = (
            _Convolution(checkpoint, named(layout.shortcut), side, (1, inputs, outputs), stride)
            if inputs != outputs or stride > 1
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

    def __init__(self, checkpoint: Checkpoint, input_size: int, architecture: Architecture):
        self.input_size, self.scaling = input_size, architecture.scaling
        checkpoint.strip_prefix("resnet.")
        checkpoint.drop_layers(architecture.layout.head)
        channels = architecture.stem_width
        shape = (7, self.scaling.channels, channels)
        self.stem = _Convolution(checkpoint, architecture.layout.stem, input_size, shape, 2)
        side = -(-self.stem.output_side // 2)
        self.layers: nnx.List[nnx.List[_Block]] = nnx.List()
        for stage, depth in enumerate(architecture.depths):
            blocks: nnx.List[_Block] = nnx.List()
            for index in range(depth):
                blocks.append(_Block(checkpoint, architecture, stage, index, side, channels))
                side, channels = blocks[-1].output_side, architecture.widths[stage]
            self.layers.append(blocks)

    @in_float32
    def stages(self, images: Maps) -> tuple[Maps, ...]:
        maps = jax.nn.relu(_max_pool(self.stem(self.scaling(images, self.input_size))))
        outputs = []
        for blocks in self.layers:
            for block in blocks:
                maps = block(maps)
            outputs.append(maps)
        return quarters(outputs)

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
