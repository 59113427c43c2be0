"""The small CNN that scores synthetic images, trained from scratch."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, UInt8

from vpntk_jax.data.pictures import to_signed
from vpntk_jax.layers import Maps, convolve
from vpntk_jax.progress import progress

_MAX_SHIFT = 3
_POOLED_LAYERS = (0, 1, 3)
_RESIDUAL_LAYERS = (2, 4)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    width: int
    steps: int
    batch_size: int


class ScoringCnn(nnx.Module):
    def __init__(self, channels: int, width: int, classes: int, rngs: nnx.Rngs):
        widths = [width * factor for factor in (1, 2, 2, 4, 4)]
        initialise = nnx.initializers.he_normal()
        self.kernels = nnx.List(
            nnx.Param(initialise(rngs(), (3, 3, inputs, outputs)))
            for inputs, outputs in zip([channels, *widths], widths, strict=False)
        )
        self.norms = nnx.List(nnx.BatchNorm(outputs, momentum=0.9, rngs=rngs) for outputs in widths)
        self.head = nnx.Linear(widths[-1], classes, rngs=rngs)

    def __call__(self, maps: Maps, *, training: bool) -> Float[Array, "batch class"]:
        for layer, (kernel, norm) in enumerate(zip(self.kernels, self.norms, strict=True)):
            outputs = norm(convolve(maps, kernel[...]), use_running_average=not training)
            if layer in _POOLED_LAYERS:  # Before the ReLU, which gives the same for less.
                outputs = _max_pool(outputs)
            outputs = jax.nn.relu(outputs)
            maps = maps + outputs if layer in _RESIDUAL_LAYERS else outputs
        return self.head(maps.mean(axis=(1, 2)))


def train_cnn(
    pixels: UInt8[np.ndarray, "example size size channel"],
    labels: Int[np.ndarray, "example"],
    classes: int,
    settings: ScoringSettings,
    seed: int,
) -> ScoringCnn:
    """Returns the model after the last step; no checkpoint is chosen."""
    model = ScoringCnn(pixels.shape[-1], settings.width, classes, nnx.Rngs(seed))
    graph, (params, averages) = nnx.graphdef(model), nnx.state(model, nnx.Param, nnx.BatchStat)
    state = (params, averages, _optimiser(settings).init(params))  # type: ignore[arg-type]
    random = np.random.default_rng(seed)
    # A Python loop: on a CPU this step is sixty times slower inside lax.fori_loop.
    for _ in progress(range(settings.steps), "Training the scoring CNN", settings.steps):
        rows = random.integers(len(pixels), size=settings.batch_size)
        images = to_signed(_augmented(pixels[rows], random))
        state = _step(graph, settings, jax.block_until_ready(state), images, labels[rows])
    return nnx.merge(graph, *state[:2])


@jax.jit
def classify(model: ScoringCnn, images: Maps) -> Int[Array, "batch"]:
    return model(images, training=False).argmax(axis=-1)


@functools.partial(jax.jit, static_argnames=("graph", "settings"))
def _step(
    graph: nnx.GraphDef, settings: ScoringSettings, state: tuple, images: Maps, labels: Array
) -> tuple:
    params, averages, optimiser = state

    def loss(params: nnx.State) -> tuple[Array, nnx.State]:
        model = nnx.merge(graph, params, averages, copy=True)
        logits = model(images, training=True)
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), 0.1)
        return optax.softmax_cross_entropy(logits, wanted).mean(), nnx.state(model, nnx.BatchStat)

    gradients, averages = jax.grad(loss, has_aux=True)(params)
    updates, optimiser = _optimiser(settings).update(gradients, optimiser, params)
    return optax.apply_updates(params, updates), averages, optimiser


def _optimiser(settings: ScoringSettings) -> optax.GradientTransformation:
    return optax.adamw(optax.linear_schedule(3e-3, 0, settings.steps), weight_decay=0.05)


def _augmented(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Flips, and shifts with mirrored edges."""
    count, side = pixels.shape[:2]
    padded = np.pad(pixels, [(0, 0), *[(_MAX_SHIFT, _MAX_SHIFT)] * 2, (0, 0)], "reflect")
    corners = random.integers(2 * _MAX_SHIFT + 1, size=(count, 2))
    directions = random.choice([1, -1], count)
    return np.stack(
        [
            image[y : y + side, x : x + side][:, ::direction]
            for image, (y, x), direction in zip(padded, corners, directions, strict=True)
        ]
    )


def _max_pool(maps: Maps) -> Maps:
    batch, side, _, channels = maps.shape
    return jnp.max(maps.reshape(batch, side // 2, 2, side // 2, 2, channels), axis=(2, 4))
