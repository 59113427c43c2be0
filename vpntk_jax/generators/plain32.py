"""The built-in unconditional 32 px generator. Its model card is weights/README.md."""

import itertools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.backbones.checkpoint import Checkpoint
from vpntk_jax.generators import sites
from vpntk_jax.layers import Maps, convolve, convolve_padded, leaky

# The side and the channels of the map that enters each activation.
_LAYERS = ((4, 256), (8, 128), (8, 128), (16, 64), (16, 64), (32, 32), (32, 32))


def tensor_shapes() -> dict[str, tuple[int, ...]]:
    shapes = {"stem.kernel": (128, 4096), "stem.bias": (256,), "rgb.kernel": (3, 3, 32, 3)}
    for i, ((_, inputs), (_, outputs)) in enumerate(itertools.pairwise(_LAYERS)):
        shapes |= {f"convs.{i}.kernel": (3, 3, inputs, outputs), f"convs.{i}.bias": (outputs,)}
    return shapes


def from_checkpoint(checkpoint: Checkpoint) -> "Plain32":
    weights = {name: checkpoint.take(name, *shape) for name, shape in tensor_shapes().items()}
    checkpoint.finish()
    return Plain32(jax.tree.map(jnp.asarray, weights))


class Plain32(nnx.Module):
    size = 32
    latent_size = 128

    def __init__(self, weights: Mapping[str, Array]):
        doubling = [f"convs.{i}.kernel" for i in (0, 2, 4)]
        self.weights = nnx.data({**weights, **{k: _fold_doubling(weights[k]) for k in doubling}})

    @property
    def conditions(self) -> Float[Array, "0 0"]:
        return jnp.zeros((0, 0))

    @property
    def prompt_sites(self) -> Mapping[str, tuple[int, ...]]:
        paths = {"input_path": (self.latent_size, 4096), "output_path": (3, 3, 32, 3)}
        return paths | sites.layer_sites(_LAYERS)

    def __call__(self, latents: Float[Array, "batch latent"], prompts: Mapping[str, Array]) -> Maps:
        weights = self.weights
        stem = weights["stem.kernel"] + sites.INPUT_PATH_SCALE * prompts["input_path"]
        maps = (latents @ stem).reshape(-1, 4, 4, 256)
        maps = _activate(sites.prompted(maps, prompts, 0, weights["stem.bias"]))
        for i in range(len(_LAYERS) - 1):
            maps = (convolve if i % 2 else _double_and_convolve)(maps, weights[f"convs.{i}.kernel"])
            maps = _activate(sites.prompted(maps, prompts, i + 1, weights[f"convs.{i}.bias"]))
        rgb = weights["rgb.kernel"] + sites.OUTPUT_PATH_SCALE * prompts["output_path"]
        return jnp.tanh(convolve(maps, rgb))


def _activate(maps: Maps) -> Maps:
    maps = leaky(maps)
    return maps * jax.lax.rsqrt(2 * (jnp.mean(maps**2, axis=-1, keepdims=True) + 1e-6))


@jax.jit
def _fold_doubling(kernel: Array) -> Array:
    """Repeating pixels, then a 3×3 convolution, equals four 2×2 ones at 4/9 of the cost."""
    taps = np.array([[[1, 0, 0], [0, 1, 1]], [[1, 1, 0], [0, 0, 1]]], kernel.dtype)
    folded = jnp.einsum("pay,qbx,yxio->abipqo", taps, taps, kernel, precision="highest")
    return folded.reshape(2, 2, kernel.shape[2], -1)


def _double_and_convolve(maps: Maps, folded: Array) -> Maps:
    batch, side = maps.shape[:2]
    phases = convolve_padded(maps, folded, 1, 1).reshape(batch, side + 1, side + 1, 2, 2, -1)
    woven = [
        jnp.stack([phases[:, p : p + side, q : q + side, p, q] for q in (0, 1)], axis=3)
        for p in (0, 1)
    ]
    return jnp.stack(woven, axis=2).reshape(batch, 2 * side, 2 * side, -1)
