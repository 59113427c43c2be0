"""The built-in unconditional 32 px generator. Its model card is weights/README.md."""

import itertools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.generators import sites
from vpntk_jax.models.layers import LEAK, Maps, convolve, dense, double_and_convolve, leaky

# The side and the channels of the map that enters each activation.
_LAYERS = ((4, 256), (8, 128), (8, 128), (16, 64), (16, 64), (32, 32), (32, 32))
_LARGE_SIDE = 16  # From here on, mixing a kernel costs less than mixing its maps.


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
        self.weights = nnx.data(dict(weights))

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
            mix, offset = sites.affine(prompts, i + 1)
            kernel = weights[f"convs.{i}.kernel"]
            if i % 2 == 0:
                maps = double_and_convolve(maps, kernel) @ mix
            elif maps.shape[1] >= _LARGE_SIDE:
                maps = convolve(maps, dense(kernel, mix))
            else:
                maps = convolve(maps, kernel) @ mix
            maps = _activate(maps + offset + weights[f"convs.{i}.bias"] @ mix)
        rgb = weights["rgb.kernel"] + sites.OUTPUT_PATH_SCALE * prompts["output_path"]
        return jnp.tanh(convolve(maps, rgb))


@jax.custom_vjp
def _activate(maps: Maps) -> Maps:
    """Its gradient needs only its result, where autodiff would keep three maps of that size."""
    return _activate_forward(maps)[0]


def _activate_forward(maps: Maps) -> tuple[Maps, tuple[Maps, Maps]]:
    maps = leaky(maps)
    scale = jax.lax.rsqrt(2 * (jnp.mean(maps**2, axis=-1, keepdims=True) + 1e-6))
    return maps * scale, (maps * scale, scale)


def _activate_backward(kept: tuple[Maps, Maps], gradient: Maps) -> tuple[Maps]:
    result, scale = kept
    along = 2 * jnp.mean(gradient * result, axis=-1, keepdims=True)
    return (jnp.where(result >= 0, scale, LEAK * scale) * (gradient - along * result),)


_activate.defvjp(_activate_forward, _activate_backward)
