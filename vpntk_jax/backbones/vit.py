"""ViT-B/16 (arXiv 2010.11929) and DINOv2-small (arXiv 2304.07193), from their hub checkpoints."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.backbones.base import IMAGENET_MEAN, IMAGENET_STDDEV, standardise_input
from vpntk_jax.backbones.checkpoint import Checkpoint
from vpntk_jax.layers import Maps

Tokens = Float[Array, "batch token channel"]

_DEPTH = 12
_HEAD_WIDTH = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    width: int
    patch: int
    trained_grid: int
    norm_epsilon: float
    mean: tuple[float, ...]
    stddev: tuple[float, ...]
    layer_scale: bool
    # What the checkpoint calls things.
    prefix: str
    norms: tuple[str, str]
    mlp: tuple[str, str]
    unused: tuple[str, ...]


VIT_B16 = Architecture(
    width=768,
    patch=16,
    trained_grid=14,
    norm_epsilon=1e-12,
    mean=(0.5, 0.5, 0.5),
    stddev=(0.5, 0.5, 0.5),
    layer_scale=False,
    prefix="vit.",
    norms=("layernorm_before", "layernorm_after"),
    mlp=("intermediate.dense", "output.dense"),
    unused=("classifier.weight", "classifier.bias"),
)
DINOV2_SMALL = Architecture(
    width=384,
    patch=14,
    trained_grid=37,
    norm_epsilon=1e-6,
    mean=IMAGENET_MEAN,
    stddev=IMAGENET_STDDEV,
    layer_scale=True,
    prefix="",
    norms=("norm1", "norm2"),
    mlp=("mlp.fc1", "mlp.fc2"),
    unused=("embeddings.mask_token",),
)


class _Dense(nnx.Module):
    def __init__(
        self,
        checkpoint: Checkpoint,
        name: str,
        inputs: int,
        outputs: int,
        gain: np.ndarray | float = 1.0,
    ):
        kernel = checkpoint.take(f"{name}.weight", outputs, inputs).T
        self.kernel = nnx.Param(jnp.asarray(kernel * gain))
        self.bias = nnx.Param(jnp.asarray(checkpoint.take(f"{name}.bias", outputs) * gain))

    def __call__(self, tokens: Tokens) -> Tokens:
        return tokens @ self.kernel[...] + self.bias[...]


class _LayerNorm(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, name: str, architecture: Architecture):
        self.gain = nnx.Param(jnp.asarray(checkpoint.take(f"{name}.weight", architecture.width)))
        self.bias = nnx.Param(jnp.asarray(checkpoint.take(f"{name}.bias", architecture.width)))
        self.epsilon = architecture.norm_epsilon

    def __call__(self, tokens: Tokens) -> Tokens:
        centred = tokens - tokens.mean(axis=-1, keepdims=True)
        normed = centred * jax.lax.rsqrt((centred**2).mean(axis=-1, keepdims=True) + self.epsilon)
        return normed * self.gain[...] + self.bias[...]


class _Block(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, name: str, architecture: Architecture):
        width = architecture.width
        attention_gain, mlp_gain = (
            checkpoint.take(f"{name}.layer_scale{i}.lambda1", width)
            if architecture.layer_scale
            else 1.0
            for i in (1, 2)
        )
        self.attention_norm, self.mlp_norm = (
            _LayerNorm(checkpoint, f"{name}.{norm}", architecture) for norm in architecture.norms
        )
        self.query, self.key, self.value = (
            _Dense(checkpoint, f"{name}.attention.attention.{part}", width, width)
            for part in ("query", "key", "value")
        )
        self.merge = _Dense(
            checkpoint, f"{name}.attention.output.dense", width, width, attention_gain
        )
        widen, narrow = architecture.mlp
        self.widen = _Dense(checkpoint, f"{name}.{widen}", width, 4 * width)
        self.narrow = _Dense(checkpoint, f"{name}.{narrow}", 4 * width, width, mlp_gain)

    def __call__(self, tokens: Tokens, wanted: int | None = None) -> Tokens:
        """Only the first `wanted` tokens are computed, if that is given."""
        normed, tokens = self.attention_norm(tokens), tokens[:, :wanted]
        query, key, value = (
            part.reshape(*part.shape[:2], -1, _HEAD_WIDTH).transpose(0, 2, 1, 3)
            for part in (self.query(normed[:, :wanted]), self.key(normed), self.value(normed))
        )
        scores = (query / _HEAD_WIDTH**0.5) @ key.mT
        # The softmax's division is cheaper after the product.
        attention = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        mixed = attention @ value / attention.sum(axis=-1, keepdims=True)
        tokens += self.merge(mixed.transpose(0, 2, 1, 3).reshape(tokens.shape))
        hidden = self.widen(self.mlp_norm(tokens))
        return tokens + self.narrow(hidden * (1 + jax.lax.erf(hidden / 2**0.5)) / 2)


class VisionTransformer(nnx.Module):
    """A `Backbone` whose feature is its class token, and whose stages are every third block."""

    def __init__(self, checkpoint: Checkpoint, input_size: int, *, architecture: Architecture):
        self.input_size, self.architecture = input_size, architecture
        width, patch, prefix = architecture.width, architecture.patch, architecture.prefix
        trained, embeddings = architecture.trained_grid, f"{prefix}embeddings"
        projection = f"{embeddings}.patch_embeddings.projection"
        kernel = checkpoint.take(f"{projection}.weight", width, 3, patch, patch)
        self.projection = nnx.Param(jnp.asarray(kernel.transpose(2, 3, 1, 0).reshape(-1, width)))

        positions = checkpoint.take(f"{embeddings}.position_embeddings", 1, trained**2 + 1, width)
        weights = _bicubic_weights(trained, input_size // patch)
        grid = positions[0, 1:].reshape(trained, trained, width)
        grid = np.einsum("ay,bx,yxc->abc", weights, weights, grid, optimize=True)
        bias = checkpoint.take(f"{projection}.bias", width)
        self.positions = nnx.Param(jnp.asarray(grid.reshape(-1, width) + bias))
        class_token = checkpoint.take(f"{embeddings}.cls_token", 1, 1, width)
        self.class_token = nnx.Param(jnp.asarray(class_token + positions[:, :1]))

        self.blocks = nnx.List(
            _Block(checkpoint, f"{prefix}encoder.layer.{i}", architecture) for i in range(_DEPTH)
        )
        self.norm = _LayerNorm(checkpoint, f"{prefix}layernorm", architecture)
        checkpoint.drop(architecture.unused)

    def stages(self, images: Maps) -> tuple[Maps, ...]:
        grid = self.input_size // self.architecture.patch
        # A few raw tokens are huge, and would be all that a view saw.
        return tuple(
            self.norm(tokens[:, 1:]).reshape(len(images), grid, grid, -1)
            for tokens in self._block_outputs(images)[2::3]
        )

    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        return self.norm(self.blocks[-1](self._block_outputs(images)[-2], wanted=1)[:, 0])

    def _block_outputs(self, images: Maps) -> list[Tokens]:
        architecture, batch = self.architecture, len(images)
        patch, grid = architecture.patch, self.input_size // architecture.patch
        pixels = standardise_input(images, self.input_size, architecture.mean, architecture.stddev)
        patches = pixels.reshape(batch, grid, patch, grid, patch, 3).transpose(0, 1, 3, 2, 4, 5)
        tokens = patches.reshape(batch, grid**2, -1) @ self.projection[...] + self.positions[...]
        tokens = jnp.concatenate([jnp.tile(self.class_token[...], (batch, 1, 1)), tokens], axis=1)
        return [tokens := block(tokens) for block in self.blocks]


def _bicubic_weights(source: int, target: int) -> np.ndarray:
    """The target × source matrix of PyTorch's bicubic resize, which the original models apply
    to their position embeddings. JAX's differs in its kernel (a = −0.5) and at the edges."""
    a = -0.75
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    values = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    weights = np.zeros((target, source), np.float32)
    np.add.at(weights, (np.arange(target)[:, None], taps.clip(0, source - 1)), values)
    return weights
