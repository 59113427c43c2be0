"""IC-GAN's BigGAN generator (Casanova et al., arXiv 2109.05070), at 64, 128 or 256 px."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.generators import sites
from vpntk_jax.models.layers import Maps, convolve, named_layer

FEATURE_SIZE = 2048

# Of the stem and then each block, by the images' side.
_MULTIPLIERS = {64: (16, 16, 8, 4, 2), 128: (16, 16, 8, 4, 2, 1), 256: (16, 16, 8, 8, 4, 2, 1)}
_NORM_EPSILON, _SPECTRAL_FLOOR = 1e-5, 1e-6


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    size: int
    width: int
    chunk: int  # Of the noise, for the stem and for each block.
    instance_size: int
    class_size: int  # 0 unless the model is class-conditional.
    attention: tuple[int, ...]  # The blocks that it follows.

    @property
    def channels(self) -> list[int]:
        return [self.width * multiplier for multiplier in _MULTIPLIERS[self.size]]


def layout_of(tensors: Mapping[str, np.ndarray]) -> Layout:
    """Read off the tensors, by a majority where there is one, so that a missing or misshapen
    tensor is reported as such and does not mislead the rest."""

    def usual(default: int, axis: int, *endings: str) -> int:
        shapes = (t.shape for name, t in tensors.items() if name.endswith(endings) and t.ndim)
        votes = collections.Counter(shape[axis] for shape in shapes)
        return votes.most_common(1)[0][0] if votes else default

    places = {tuple(name.split(".")[1:3]) for name in tensors if name.startswith("blocks.")}
    blocks = int(np.clip(len({block for block, _ in places}), 4, 6))
    chunk = usual(120 // (blocks + 1), -1, "linear.weight")
    instance_size = usual(512, -1, "shared_feat.u0", "shared_feat.bias")
    class_size = usual(128, -1, "shared.weight")
    with_classes = (
        usual(0, -1, ".gain.weight", ".bias.weight") == class_size + instance_size + chunk
    )
    first_block = [f"blocks.0.0.{part}.bias" for part in ("conv1", "conv2", "conv_sc")]
    return Layout(
        size=4 << blocks,
        width=usual(16 * 64, 0, *first_block) // 16,
        chunk=chunk,
        instance_size=instance_size,
        class_size=class_size * with_classes,
        attention=tuple(i for i in range(blocks) if (str(i), "1") in places),
    )


class IcGan(nnx.Module):
    """A latent is a standardised embedding of an instance (and its class), then the noise."""

    def __init__(
        self, checkpoint: Checkpoint, layout: Layout, features: np.ndarray, labels: np.ndarray
    ):
        weights = _read_weights(checkpoint, layout)
        embeddings = features @ weights.pop("shared_feat.kernel") + weights.pop("shared_feat.bias")
        if layout.class_size:
            classes = checkpoint.take("shared.weight", None, layout.class_size)
            embeddings = np.hstack([classes.take(labels, axis=0, mode="clip"), embeddings])
        checkpoint.drop(["shared.weight"])
        weights["centre"] = embeddings.mean(axis=0)
        weights["spread"] = np.maximum(np.sqrt(embeddings.var(axis=0).mean()), 1e-12)
        self.conditions = jnp.asarray((embeddings - weights["centre"]) / weights["spread"])
        self.weights = nnx.data({name: jnp.asarray(w, jnp.float32) for name, w in weights.items()})
        self.layout, self.size = layout, layout.size
        self.latent_size = embeddings.shape[1] + layout.chunk * len(layout.channels)

    @property
    def prompt_sites(self) -> Mapping[str, tuple[int, ...]]:
        channels = self.layout.channels
        layers = sites.layer_sites([(4 << i, count) for i, count in enumerate(channels)])
        return layers | {"output_path": (3, 3, channels[-1], 3)}

    def __call__(self, latents: Float[Array, "batch latent"], prompts: Mapping[str, Array]) -> Maps:
        weights = self.weights
        condition, noise = jnp.split(latents, [self.conditions.shape[1]], axis=1)
        condition = weights["centre"] + weights["spread"] * condition
        first, *chunks = jnp.split(noise, len(self.layout.channels), axis=1)
        maps = self._layer("linear", first).reshape(len(latents), -1, 4, 4).transpose(0, 2, 3, 1)
        maps = sites.prompted(maps, prompts, 0)
        for i, chunk in enumerate(chunks):
            maps = self._block(f"blocks.{i}.0", maps, jnp.hstack([condition, chunk]))
            if i in self.layout.attention:
                maps = self._attend(f"blocks.{i}.1", maps)
            maps = sites.prompted(maps, prompts, i + 1)
        maps = self._standardised("output_layer.0", maps) * weights["output_layer.0.gain"]
        maps = jax.nn.relu(maps + weights["output_layer.0.bias"])
        rgb = weights["output_layer.2.kernel"] + sites.OUTPUT_PATH_SCALE * prompts["output_path"]
        return jnp.tanh(convolve(maps, rgb) + weights["output_layer.2.bias"])

    def _block(self, name: str, maps: Maps, condition: Array) -> Maps:
        def activated(norm: str, maps: Maps) -> Maps:
            gain, bias = (self._layer(f"{norm}.{part}", condition) for part in ("gain", "bias"))
            scaled = self._standardised(norm, maps) * (1 + gain[:, None, None])
            return jax.nn.relu(scaled + bias[:, None, None])

        path = self._layer(f"{name}.conv1", _doubled(activated(f"{name}.bn1", maps)))
        path = self._layer(f"{name}.conv2", activated(f"{name}.bn2", path))
        return path + _doubled(self._layer(f"{name}.conv_sc", maps))

    def _attend(self, name: str, maps: Maps) -> Maps:
        batch, side = maps.shape[:2]
        queries = self._layer(f"{name}.theta", maps).reshape(batch, side**2, -1)
        keys, values = (
            self._layer(f"{name}.{part}", maps)
            .reshape(batch, side // 2, 2, side // 2, 2, -1)
            .max(axis=(2, 4))
            .reshape(batch, side**2 // 4, -1)
            for part in ("phi", "g")
        )
        mixed = (jax.nn.softmax(queries @ keys.mT) @ values).reshape(batch, side, side, -1)
        return maps + self.weights[f"{name}.gamma"] * self._layer(f"{name}.o", mixed)

    def _layer(self, name: str, inputs: Array) -> Array:
        return named_layer(self.weights, name, inputs)

    def _standardised(self, name: str, maps: Maps) -> Maps:
        variance = self.weights[f"{name}.stored_var"] + _NORM_EPSILON
        return (maps - self.weights[f"{name}.stored_mean"]) * jax.lax.rsqrt(variance)


def _doubled(maps: Maps) -> Maps:
    return maps.repeat(2, axis=1).repeat(2, axis=2)


def _read_weights(checkpoint: Checkpoint, layout: Layout) -> dict[str, np.ndarray]:
    weights, channels = {}, layout.channels

    def vectors(name: str, length: int, *parts: str) -> None:
        weights.update({f"{name}.{p}": checkpoint.take(f"{name}.{p}", length) for p in parts})

    def layer(name: str, outputs: int, *inputs: int, bias: bool = True) -> None:
        """Stored weights are not yet divided by their spectral norm."""
        kernel = checkpoint.take(f"{name}.weight", outputs, *inputs)
        matrix = kernel.reshape(outputs, -1)
        right = _unit(checkpoint.take(f"{name}.u0", 1, outputs)[0] @ matrix)
        kernel = kernel / (matrix @ right @ _unit(matrix @ right))
        weights[f"{name}.kernel"] = kernel.transpose(*range(2, kernel.ndim), 1, 0)
        checkpoint.drop([f"{name}.sv0"])
        vectors(name, outputs, *["bias"] * bias)

    layer("shared_feat", layout.instance_size, FEATURE_SIZE)
    layer("linear", 16 * channels[0], layout.chunk)
    condition = layout.class_size + layout.instance_size + layout.chunk
    for i, (inputs, outputs) in enumerate(itertools.pairwise(channels)):
        block, attention = f"blocks.{i}.0", f"blocks.{i}.1"
        layer(f"{block}.conv1", outputs, inputs, 3, 3)
        layer(f"{block}.conv2", outputs, outputs, 3, 3)
        layer(f"{block}.conv_sc", outputs, inputs, 1, 1)
        for norm, count in ((f"{block}.bn1", inputs), (f"{block}.bn2", outputs)):
            vectors(norm, count, "stored_mean", "stored_var")
            for part in ("gain", "bias"):
                layer(f"{norm}.{part}", count, condition, bias=False)
        if i in layout.attention:
            for part, count in (
                ("theta", outputs // 8),
                ("phi", outputs // 8),
                ("g", outputs // 2),
            ):
                layer(f"{attention}.{part}", count, outputs, 1, 1, bias=False)
            layer(f"{attention}.o", outputs, outputs // 2, 1, 1, bias=False)
            weights[f"{attention}.gamma"] = checkpoint.take(f"{attention}.gamma")
    vectors("output_layer.0", channels[-1], "gain", "bias", "stored_mean", "stored_var")
    layer("output_layer.2", 3, channels[-1], 3, 3)
    return weights


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.linalg.norm(vector), _SPECTRAL_FLOOR)
