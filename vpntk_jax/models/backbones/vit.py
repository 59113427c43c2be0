"""ViT (arXiv 2010.11929) and DINOv2 (arXiv 2304.07193), from timm's or transformers' files."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.backbones.base import Backbone, Scaling, in_float32, quarters
from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.layers import Maps, dense, gelu, standardise
from vpntk_jax.runtime import halves

Tokens = Float[Array, "batch token channel"]

# By their names in a config.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": gelu,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "quick_gelu": lambda values: values * jax.nn.sigmoid(1.702 * values),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}


class Layout(NamedTuple):
    """What a checkpoint calls things."""

    prefix: str
    norms: tuple[str, str] = ("norm1", "norm2")
    mlp: tuple[str, str] = ("mlp.fc1", "mlp.fc2")
    layer_scale: bool = False
    embeddings: tuple[str, str, str] = (  # Of patches, positions and the class token.
        "embeddings.patch_embeddings.projection",
        "embeddings.position_embeddings",
        "embeddings.cls_token",
    )
    block: str = "encoder.layer.{}"
    attention: str = "attention.attention"
    merge: str = "attention.output.dense"
    last_norm: str = "layernorm"


VIT = Layout(
    "vit.", ("layernorm_before", "layernorm_after"), ("intermediate.dense", "output.dense")
)
DINOV2 = Layout("dinov2.", layer_scale=True)
TIMM = Layout(
    "",
    embeddings=("patch_embed.proj", "pos_embed", "cls_token"),
    block="blocks.{}",
    attention="attn",
    merge="attn.proj",
    last_norm="norm",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    layout: Layout
    depth: int
    width: int
    heads: int
    hidden: int
    patch: int
    trained_grid: int
    norm_epsilon: float
    scaling: Scaling
    activation: str = "gelu"
    gated: bool = False  # SwiGLU, as in DINOv2-giant.
    attention_bias: bool = True
    usual_size: int = 224

    @property
    def size_step(self) -> int:
        return self.patch

    def build(self, checkpoint: Checkpoint, input_size: int) -> "VisionTransformer":
        return VisionTransformer(checkpoint, input_size, self)


class _Dense(nnx.Module):
    def __init__(
        self,
        checkpoint: Checkpoint,
        name: str,
        inputs: int,
        outputs: int,
        gain: np.ndarray | float = 1.0,
        biased: bool = True,
    ):
        kernel = checkpoint.take(f"{name}.weight", outputs, inputs).T
        bias = checkpoint.take(f"{name}.bias", outputs) if biased else np.zeros(outputs, np.float32)
        self.kernel = nnx.Param(jnp.asarray(kernel * gain))
        self.bias = nnx.Param(jnp.asarray(bias * gain))
        self.transposed: nnx.Param | None = nnx.data(None)

    def halve(self) -> None:
        kernel = np.asarray(self.kernel[...]).astype(jnp.bfloat16)
        self.kernel, self.transposed = (nnx.Param(jnp.asarray(x)) for x in (kernel, kernel.T))

    def __call__(self, tokens: Tokens) -> Tokens:
        if self.transposed is None:
            return dense(tokens, self.kernel[...]) + self.bias[...]
        return halves.product(tokens, self.kernel[...], self.transposed[...]) + self.bias[...]


class _LayerNorm(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, name: str, architecture: Architecture):
        self.gain = nnx.Param(jnp.asarray(checkpoint.take(f"{name}.weight", architecture.width)))
        self.bias = nnx.Param(jnp.asarray(checkpoint.take(f"{name}.bias", architecture.width)))
        self.epsilon = architecture.norm_epsilon

    def __call__(self, tokens: Tokens) -> Tokens:
        return standardise(tokens, self.epsilon) * self.gain[...] + self.bias[...]


class _Block(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, name: str, architecture: Architecture):
        self.architecture = architecture
        layout, width, hidden = architecture.layout, architecture.width, architecture.hidden
        attention_gain, mlp_gain = (
            checkpoint.take(f"{name}.layer_scale{i}.lambda1", width) if layout.layer_scale else 1.0
            for i in (1, 2)
        )
        self.attention_norm, self.mlp_norm = (
            _LayerNorm(checkpoint, f"{name}.{norm}", architecture) for norm in layout.norms
        )
        biased = architecture.attention_bias
        parts = [f"{name}.{layout.attention}.{part}" for part in ("query", "key", "value")]
        checkpoint.split_layer(f"{name}.{layout.attention}.qkv", parts)  # timm joins them.
        self.query, self.key, self.value = (
            _Dense(checkpoint, part, width, width, biased=biased) for part in parts
        )
        self.merge = _Dense(checkpoint, f"{name}.{layout.merge}", width, width, attention_gain)
        widen, narrow = ("mlp.weights_in", "mlp.weights_out") if architecture.gated else layout.mlp
        self.widen = _Dense(checkpoint, f"{name}.{widen}", width, hidden * (1 + architecture.gated))
        self.narrow = _Dense(checkpoint, f"{name}.{narrow}", hidden, width, mlp_gain)

    def __call__(self, tokens: Tokens, wanted: int | None = None) -> Tokens:
        """Only the first `wanted` tokens are computed, if that is given."""
        normed, tokens = self.attention_norm(tokens), tokens[:, :wanted]
        heads = self.architecture.heads
        head_width = self.architecture.width // heads
        query, key, value = (
            part.reshape(*part.shape[:2], heads, head_width).transpose(0, 2, 1, 3)
            for part in (self.query(normed[:, :wanted]), self.key(normed), self.value(normed))
        )
        scores = (query / head_width**0.5) @ key.mT
        # The softmax's division is cheaper after the product.
        attention = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        mixed = attention @ value / attention.sum(axis=-1, keepdims=True)
        tokens += self.merge(mixed.transpose(0, 2, 1, 3).reshape(tokens.shape))
        return tokens + self.narrow(self._activated(self.widen(self.mlp_norm(tokens))))

    def _activated(self, hidden: Tokens) -> Tokens:
        if self.architecture.gated:
            half = self.architecture.hidden
            return jax.nn.silu(hidden[..., :half]) * hidden[..., half:]
        return ACTIVATIONS[self.architecture.activation](hidden)


class VisionTransformer(nnx.Module):
    """A `Backbone` whose feature is its class token, and whose stages end each quarter of it."""

    def __init__(self, checkpoint: Checkpoint, input_size: int, architecture: Architecture):
        self.input_size, self.architecture = input_size, architecture
        checkpoint.strip_prefix((layout := architecture.layout).prefix)
        checkpoint.drop_layers("classifier", "pooler.dense", "head")
        checkpoint.drop(["embeddings.mask_token"])
        width, patch, trained = architecture.width, architecture.patch, architecture.trained_grid
        (projection, places, token), channels = layout.embeddings, architecture.scaling.channels
        kernel = checkpoint.take(f"{projection}.weight", width, channels, patch, patch)
        self.projection = nnx.Param(jnp.asarray(kernel.transpose(2, 3, 1, 0).reshape(-1, width)))

        positions = checkpoint.take(places, 1, trained**2 + 1, width)
        weights = _bicubic_weights(trained, input_size // patch)
        grid = positions[0, 1:].reshape(trained, trained, width)
        grid = np.einsum("ay,bx,yxc->abc", weights, weights, grid, optimize=True)
        bias = checkpoint.take(f"{projection}.bias", width)
        self.positions = nnx.Param(jnp.asarray(grid.reshape(-1, width) + bias))
        class_token = checkpoint.take(token, 1, 1, width)
        self.class_token = nnx.Param(jnp.asarray(class_token + positions[:, :1]))

        self.blocks = nnx.List(
            _Block(checkpoint, layout.block.format(i), architecture)
            for i in range(architecture.depth)
        )
        self.norm = _LayerNorm(checkpoint, layout.last_norm, architecture)

    def stages(self, images: Maps) -> tuple[Maps, ...]:
        return self.stages_and_features(images)[0]

    @in_float32
    def stages_and_features(
        self, images: Maps
    ) -> tuple[tuple[Maps, ...], Float[Array, "batch feature"]]:
        """From one pass."""
        grid, outputs = self.input_size // self.architecture.patch, self._block_outputs(images)
        # A few raw tokens are huge, and would be all that a view saw.
        stages = tuple(
            self.norm(tokens[:, 1:]).reshape(-1, grid, grid, self.architecture.width)
            for tokens in quarters(outputs[1:])
        )
        return stages, self.norm(outputs[-1][:, 0])

    @in_float32
    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        return self.norm(self.blocks[-1](self._block_outputs(images)[-2], wanted=1)[:, 0])

    def _block_outputs(self, images: Maps) -> list[Tokens]:
        """The first block's input, then each block's output."""
        architecture, batch = self.architecture, images.shape[0]
        patch, grid = architecture.patch, self.input_size // architecture.patch
        pixels = architecture.scaling(images, self.input_size)
        patches = pixels.reshape(batch, grid, patch, grid, patch, -1).transpose(0, 1, 3, 2, 4, 5)
        tokens = dense(patches.reshape(batch, grid**2, -1), self.projection[...])
        tokens += self.positions[...]
        tokens = jnp.concatenate([jnp.tile(self.class_token[...], (batch, 1, 1)), tokens], axis=1)
        return [tokens, *[tokens := block(tokens) for block in self.blocks]]


def hastened(backbone: Backbone) -> Backbone:
    """A transformer's copy in `halves`, where those are faster. A ConvNeXt would gain a fifth, and
    its few huge channels would drown the others' bits."""
    if not (isinstance(backbone, VisionTransformer) and halves.are_faster()):
        return backbone
    copy = jax.tree.map(lambda weights: weights, backbone)
    for block in copy.blocks:
        for layer in (block.query, block.key, block.value, block.merge, block.widen, block.narrow):
            layer.halve()
    return copy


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
