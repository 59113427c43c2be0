"""The built-in conditional 64 px generator. Its model card is weights/README.md."""

import itertools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.generators import sites
from vpntk_jax.models.layers import Maps, convolve, double_bilinear, leaky, named_layer

CONDITION_SIZE = 64

_STYLE = 256
_CHANNELS = (256, 256, 128, 64, 32)  # Of the stem, then of each stage.


def tensor_shapes() -> dict[str, tuple[int, ...]]:
    """The weights that are trained."""
    kernels: dict[str, tuple[int, ...]] = {
        "style.0": (128, _STYLE),
        "style.1": (_STYLE, _STYLE),
        "stem": (_STYLE, 4096),
        "rgb": (3, 3, 32, 3),
    }
    for i, (inputs, outputs) in enumerate(itertools.pairwise(_CHANNELS)):
        kernels |= {
            f"stages.{i}.film_a": (_STYLE, 2 * inputs),
            f"stages.{i}.conv_a": (3, 3, inputs, outputs),
            f"stages.{i}.skip": (1, 1, inputs, outputs),
            f"stages.{i}.film_b": (_STYLE, 2 * outputs),
            f"stages.{i}.conv_b": (3, 3, outputs, outputs),
        }
    return with_biases(kernels)


def with_biases(kernels: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """From each layer's kernel shape to the names and shapes of its two tensors."""
    biases = {f"{name}.bias": shape[-1:] for name, shape in kernels.items()}
    return {f"{name}.kernel": shape for name, shape in kernels.items()} | biases


def from_checkpoint(checkpoint: Checkpoint) -> "Instance64":
    weights = {name: checkpoint.take(name, *shape) for name, shape in tensor_shapes().items()}
    conditions = checkpoint.take("conditions", None, None, CONDITION_SIZE)
    checkpoint.finish()
    return Instance64(jax.tree.map(jnp.asarray, weights), jnp.asarray(conditions))


class Instance64(nnx.Module):
    size = 64
    latent_size = 128

    def __init__(self, weights: Mapping[str, Array], conditions: Array):
        self.weights = nnx.data(dict(weights))
        self.conditions = conditions.reshape(-1, CONDITION_SIZE)

    @property
    def prompt_sites(self) -> Mapping[str, tuple[int, ...]]:
        layers = [(4 << i, channels) for i, channels in enumerate(_CHANNELS)]
        paths = {"input_path": (self.latent_size, 4096), "output_path": (3, 3, 32, 3)}
        return paths | sites.layer_sites(layers)

    def __call__(self, latents: Float[Array, "batch latent"], prompts: Mapping[str, Array]) -> Maps:
        style = leaky(self._layer("style.1", leaky(self._layer("style.0", latents))))

        def film(name: str, maps: Maps) -> Maps:
            gain, bias = jnp.split(self._layer(name, style)[:, None, None], 2, axis=-1)
            return leaky(_normed(maps) * (1 + gain) + bias)

        side_path = sites.INPUT_PATH_SCALE * latents @ prompts["input_path"]
        maps = (self._layer("stem", style) + side_path).reshape(-1, 4, 4, _CHANNELS[0])
        maps = sites.prompted(maps, prompts, 0)
        for i in range(len(_CHANNELS) - 1):
            stage = f"stages.{i}"
            path = self._layer(f"{stage}.conv_a", film(f"{stage}.film_a", maps))
            maps = double_bilinear((path + self._layer(f"{stage}.skip", maps)) / 2**0.5)
            maps += self._layer(f"{stage}.conv_b", film(f"{stage}.film_b", maps))
            maps = sites.prompted(maps / 2**0.5, prompts, i + 1)
        rgb = self.weights["rgb.kernel"] + sites.OUTPUT_PATH_SCALE * prompts["output_path"]
        return jnp.tanh(convolve(leaky(_normed(maps)), rgb) + self.weights["rgb.bias"])

    def _layer(self, name: str, inputs: Array) -> Array:
        return named_layer(self.weights, name, inputs)


def _normed(maps: Maps) -> Maps:
    return maps * jax.lax.rsqrt(jnp.mean(maps**2, axis=-1, keepdims=True) + 1e-6)
