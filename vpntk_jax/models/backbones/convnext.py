"""ConvNeXt (Liu et al., arXiv 2201.03545), from timm's and transformers' checkpoints."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.base import IMAGENET, Scaling, in_float32, quarters
from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.layers import Maps, convolve_depthwise, dense, gelu, standardise

_NORM_EPSILON = 1e-6
_KERNEL_SIZE, _WIDENING = 7, 4


class Layout(NamedTuple):
    """What a checkpoint calls things."""

    stem: tuple[str, str]  # A convolution, then a norm.
    halving: tuple[str, str]  # A norm, then a convolution.
    block: str
    parts: tuple[str, str, str, str, str]  # Depthwise, norm, widen, narrow, layer scale.
    last_norm: str
    head: str


TIMM = Layout(
    ("stem.0", "stem.1"),
    ("stages.{}.downsample.0", "stages.{}.downsample.1"),
    "stages.{}.blocks.{}",
    ("conv_dw", "norm", "mlp.fc1", "mlp.fc2", "gamma"),
    "head.norm",
    "head.fc",
)
TRANSFORMERS = Layout(
    ("embeddings.patch_embeddings", "embeddings.layernorm"),
    ("encoder.stages.{}.downsampling_layer.0", "encoder.stages.{}.downsampling_layer.1"),
    "encoder.stages.{}.layers.{}",
    ("dwconv", "layernorm", "pwconv1", "pwconv2", "layer_scale_parameter"),
    "layernorm",
    "classifier",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    patch: int = 4
    layer_scale: bool = True
    last_norm_epsilon: float = _NORM_EPSILON
    layout: Layout = TIMM
    scaling: Scaling = IMAGENET
    usual_size: int = 224

    @property
    def size_step(self) -> int:
        return 2 * self.patch

    def build(self, checkpoint: Checkpoint, input_size: int) -> "ConvNeXt":
        if input_size < (least := self.patch * 2 ** (len(self.depths) - 1)):
            raise InputError(f"input_size must be at least {least} for this ConvNeXt: {input_size}")
        return ConvNeXt(checkpoint, input_size, self)


class _Linear(nnx.Module):
    def __init__(self, kernel: np.ndarray, bias: np.ndarray):
        self.kernel, self.bias = nnx.Param(jnp.asarray(kernel)), nnx.Param(jnp.asarray(bias))

    def __call__(self, maps: Maps) -> Maps:
        return dense(maps, self.kernel[...]) + self.bias[...]


class _LayerNorm(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, name: str, width: int, epsilon: float):
        gain, bias = _layer(checkpoint, name, width)
        self.gain, self.bias = nnx.Param(jnp.asarray(gain)), nnx.Param(jnp.asarray(bias))
        self.epsilon = epsilon

    def __call__(self, values: Array) -> Array:
        return standardise(values, self.epsilon) * self.gain[...] + self.bias[...]


class _Patches(_Linear):
    """A convolution whose stride is its size. Like the original, it drops what is left over."""

    def __init__(self, checkpoint: Checkpoint, name: str, inputs: int, outputs: int, size: int):
        kernel, bias = _layer(checkpoint, name, outputs, inputs, size, size)
        super().__init__(kernel.transpose(2, 3, 1, 0).reshape(-1, outputs), bias)
        self.size = size

    def __call__(self, maps: Maps) -> Maps:
        size, grid, channels = self.size, maps.shape[1] // self.size, maps.shape[3]
        rows = maps[:, : grid * size, : grid * size].reshape(-1, grid, size, grid, size * channels)
        return super().__call__(rows.swapaxes(2, 3).reshape(-1, grid, grid, size**2 * channels))


class _Block(nnx.Module):
    """The norm's gain and bias, and the layer scale, are folded into the two dense layers."""

    def __init__(self, checkpoint: Checkpoint, name: str, width: int, architecture: Architecture):
        depthwise, norm, widen, narrow, scale = (f"{name}.{p}" for p in architecture.layout.parts)
        kernel, bias = _layer(checkpoint, depthwise, width, 1, _KERNEL_SIZE, _KERNEL_SIZE)
        self.kernel = nnx.Param(jnp.asarray(kernel[:, 0].transpose(1, 2, 0)))
        self.bias = nnx.Param(jnp.asarray(bias))
        gain, shift = _layer(checkpoint, norm, width)
        kernel, bias = _layer(checkpoint, widen, _WIDENING * width, width)
        self.widen = _Linear((kernel * gain).T, bias + kernel @ shift)
        kernel, bias = _layer(checkpoint, narrow, width, _WIDENING * width)
        factor = checkpoint.take(scale, width) if architecture.layer_scale else 1.0
        self.narrow = _Linear(kernel.T * factor, bias * factor)

    def __call__(self, maps: Maps) -> Maps:
        mixed = convolve_depthwise(maps, self.kernel[...]) + self.bias[...]
        return maps + self.narrow(gelu(self.widen(standardise(mixed, _NORM_EPSILON))))


class ConvNeXt(nnx.Module):
    """A `Backbone` whose feature is the mean of its last stage, after the head's layer norm.

    The stages are not normalised, and a few of their channels are far larger than the others.
    """

    def __init__(self, checkpoint: Checkpoint, input_size: int, architecture: Architecture):
        self.input_size, self.scaling = input_size, architecture.scaling
        layout, widths = architecture.layout, architecture.widths
        checkpoint.strip_prefix("convnext.")
        checkpoint.drop_layers(layout.head)
        self.layers: nnx.List[nnx.List[_Patches | _LayerNorm | _Block]] = nnx.List()
        for stage, (depth, width) in enumerate(zip(architecture.depths, widths, strict=True)):
            layers: nnx.List[_Patches | _LayerNorm | _Block] = nnx.List()
            if stage:
                norm, patches = (name.format(stage) for name in layout.halving)
                layers.append(_LayerNorm(checkpoint, norm, widths[stage - 1], _NORM_EPSILON))
                layers.append(_Patches(checkpoint, patches, widths[stage - 1], width, 2))
            else:
                (patches, norm), channels = layout.stem, self.scaling.channels
                layers.append(_Patches(checkpoint, patches, channels, width, architecture.patch))
                layers.append(_LayerNorm(checkpoint, norm, width, _NORM_EPSILON))
            for name in (layout.block.format(stage, index) for index in range(depth)):
                layers.append(_Block(checkpoint, name, width, architecture))
            self.layers.append(layers)
        epsilon = architecture.last_norm_epsilon
        self.norm = _LayerNorm(checkpoint, layout.last_norm, widths[-1], epsilon)

    @in_float32
    def stages(self, images: Maps) -> tuple[Maps, ...]:
        maps, outputs = self.scaling(images, self.input_size), []
        for layers in self.layers:
            for layer in layers:
                maps = layer(maps)
            outputs.append(maps)
        return quarters(outputs)

    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        return self.norm(self.stages(images)[-1].mean(axis=(1, 2)))


def _layer(checkpoint: Checkpoint, name: str, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    return checkpoint.take(f"{name}.weight", *shape), checkpoint.take(f"{name}.bias", shape[0])
