"""The built-in unconditional 32 px generator. Its model card is weights/plain32.md."""

import importlib.resources
import itertools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.backbones.checkpoint import Checkpoint
from vpntk_jax.layers import Maps, convolve, convolve_padded

# The side and the channels of the map that enters each activation.
_LAYERS = ((4, 256), (8, 128), (8, 128), (16, 64), (16, 64), (32, 32), (32, 32))
_LAYERS_WITH_MAPS = 3
# Prompts are scaled so that one step size suits them all.
_PROMPT_SCALE, _INPUT_PATH_SCALE, _OUTPUT_PATH_SCALE = 0.3, 1 / 11.3, 1 / 17


class Plain32(nnx.Module):
    size = 32
    latent_size = 128

    def __init__(self) -> None:
        file = importlib.resources.files(__package__) / "weights" / "plain32.safetensors"
        checkpoint = Checkpoint(safetensors.numpy.load(file.read_bytes()), str(file))
        self.stem = nnx.Param(jnp.asarray(checkpoint.take("stem.kernel", 128, 4096)))
        kernels, biases = [], [checkpoint.take("stem.bias", 256)]
        for i, ((_, inputs), (_, outputs)) in enumerate(itertools.pairwise(_LAYERS)):
            kernel = checkpoint.take(f"convs.{i}.kernel", 3, 3, inputs, outputs)
            kernels.append(_fold_doubling(kernel) if i % 2 == 0 else kernel)
            biases.append(checkpoint.take(f"convs.{i}.bias", outputs))
        self.kernels = nnx.List(nnx.Param(jnp.asarray(kernel)) for kernel in kernels)
        self.biases = nnx.List(nnx.Param(jnp.asarray(bias)) for bias in biases)
        self.rgb = nnx.Param(jnp.asarray(checkpoint.take("rgb.kernel", 3, 3, 32, 3)))
        checkpoint.finish()

    @property
    def conditions(self) -> Float[Array, "0 0"]:
        return jnp.zeros((0, 0))

    @property
    def prompt_sites(self) -> Mapping[str, tuple[int, ...]]:
        sites = {"input_path": self.stem.shape, "output_path": self.rgb.shape}
        for i, (side, channels) in enumerate(_LAYERS):
            sites |= {f"{i}.mix": (channels,) * 2, f"{i}.gain": (channels,)}
            sites[f"{i}.bias"] = (channels,)
            if i < _LAYERS_WITH_MAPS:
                sites[f"{i}.map"] = (side, side, channels)
        return sites

    def __call__(self, latents: Float[Array, "batch latent"], prompts: Mapping[str, Array]) -> Maps:
        stem = self.stem[...] + _INPUT_PATH_SCALE * prompts["input_path"]
        maps = self._activate(0, (latents @ stem).reshape(-1, 4, 4, 256), prompts)
        for i, kernel in enumerate(self.kernels):
            layer = _double_and_convolve if i % 2 == 0 else convolve
            maps = self._activate(i + 1, layer(maps, kernel[...]), prompts)
        rgb = self.rgb[...] + _OUTPUT_PATH_SCALE * prompts["output_path"]
        return jnp.tanh(convolve(maps, rgb))

    def _activate(self, layer: int, maps: Maps, prompts: Mapping[str, Array]) -> Maps:
        channels = maps.shape[-1]
        mix = jnp.eye(channels) + prompts[f"{layer}.mix"] / channels**0.5
        mix *= 1 + _PROMPT_SCALE * prompts[f"{layer}.gain"]
        bias = self.biases[layer][...] @ mix + _PROMPT_SCALE * prompts[f"{layer}.bias"]
        if layer < _LAYERS_WITH_MAPS:
            bias += _PROMPT_SCALE * prompts[f"{layer}.map"]
        maps = jax.nn.leaky_relu(maps @ mix + bias, 0.2)
        return maps * jax.lax.rsqrt(2 * (jnp.mean(maps**2, axis=-1, keepdims=True) + 1e-6))


def _fold_doubling(kernel: np.ndarray) -> np.ndarray:
    """Repeating pixels, then a 3×3 convolution, equals four 2×2 ones at 4/9 of the cost."""
    taps = np.array([[[1, 0, 0], [0, 1, 1]], [[1, 1, 0], [0, 0, 1]]], np.float32)
    folded = np.einsum("pay,qbx,yxio->abipqo", taps, taps, kernel, optimize=True)
    return folded.reshape(2, 2, kernel.shape[2], -1)


def _double_and_convolve(maps: Maps, folded: Array) -> Maps:
    batch, side = maps.shape[:2]
    phases = convolve_padded(maps, folded, 1, 1).reshape(batch, side + 1, side + 1, 2, 2, -1)
    woven = [
        jnp.stack([phases[:, p : p + side, q : q + side, p, q] for q in (0, 1)], axis=3)
        for p in (0, 1)
    ]
    return jnp.stack(woven, axis=2).reshape(batch, 2 * side, 2 * side, -1)
