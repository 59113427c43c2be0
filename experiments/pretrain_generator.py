"""Trains a built-in architecture on PUBLIC images. --generator=OUT then loads it.

The training protects nothing. The recipe is in vpntk_jax/generators/weights/README.md.
"""

import dataclasses
import math
import pathlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from absl import flags
from jaxtyping import Array

from experiments import discriminators, reporting
from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.classifier.head import public_basis, unit_rows
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.loading import load_backbone
from vpntk_jax.models.generators import instance64, plain32
from vpntk_jax.models.generators.base import Generator
from vpntk_jax.models.generators.loading import WEIGHTS_FILE
from vpntk_jax.runtime.progress import progress

Weights = dict[str, Array]

_STORED_CONDITIONS = 5000
_LATENT_SIZE = 128


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    size: int
    generator: Callable[[Weights], Generator]
    discriminator: Callable[[Weights, Array, Array], Array]
    shapes: tuple[Callable[[], Mapping[str, tuple[int, ...]]], ...]  # Of those two.
    steps: int
    step_size: float
    last_step_size: float  # As a share, reached over the last 40 % of the steps.
    gradient_penalty: float
    average_decay: float


RECIPES = {
    "plain32": Recipe(
        size=32,
        generator=plain32.Plain32,
        discriminator=discriminators.plain,
        shapes=(plain32.tensor_shapes, discriminators.plain_shapes),
        steps=14_000,
        step_size=8e-3,
        last_step_size=1.0,
        gradient_penalty=0.05,
        average_decay=0.995,
    ),
    "instance64": Recipe(
        size=64,
        generator=lambda weights: instance64.Instance64(weights, jnp.zeros(0)),
        discriminator=discriminators.residual,
        shapes=(instance64.tensor_shapes, discriminators.residual_shapes),
        steps=75_750,
        step_size=6e-3,
        last_step_size=0.1,
        gradient_penalty=0.1,
        average_decay=0.999,
    ),
}

DATA = flags.DEFINE_string("data", None, "A folder of public images, at any depth.", required=True)
ARCHITECTURE = flags.DEFINE_enum("architecture", "plain32", list(RECIPES), "What to train.")
STEPS = flags.DEFINE_integer("steps", None, "By default those of the recipe.", lower_bound=1)
BATCH_SIZE = flags.DEFINE_integer("batch_size", 128, "Images a step.", lower_bound=2)


class State(NamedTuple):
    step: Array
    players: tuple[Weights, Weights]  # Generator and discriminator, at unit scale.
    optimiser: optax.OptState
    average: Weights


def scaled(weights: Weights, dtype: Any) -> Weights:
    """Kernels are kept at unit scale, so that one step size suits them all."""

    def gain(name: str, shape: tuple[int, ...]) -> float:
        # Modulations and the colours start gently, or the first images would be saturated.
        gentle = 0.25 if "film" in name or name.startswith("rgb") else 1.0
        return gentle * math.sqrt(2 / math.prod(shape[:-1])) if len(shape) > 1 else 1.0

    return {name: (w * gain(name, w.shape)).astype(dtype) for name, w in weights.items()}


def optimiser_of(recipe: Recipe) -> optax.GradientTransformation:
    falling = round(0.4 * recipe.steps)
    last = recipe.step_size * recipe.last_step_size
    schedule = optax.linear_schedule(recipe.step_size, last, falling, recipe.steps - falling)
    return optax.adam(schedule, b1=0.0, b2=0.99)


def init(recipe: Recipe, random: np.random.Generator) -> State:
    generator, discriminator = (
        {
            name: jnp.asarray(random.standard_normal(s, np.float32) * (len(s) > 1))
            for name, s in shapes().items()
        }
        for shapes in recipe.shapes
    )
    players = (generator, discriminator)
    return State(jnp.zeros(()), players, jax.jit(optimiser_of(recipe).init)(players), generator)


@jax.jit(static_argnames="recipe")
def step(
    recipe: Recipe, state: State, real: Array, latents: Array, leading: Array
) -> tuple[State, Array]:
    """Both players move at once, on the non-saturating loss with an R1 penalty."""
    dtype = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    real, latents, leading = (part.astype(dtype) for part in (real, latents, leading))

    def judge(weights: Weights, images: Array) -> Array:
        scores = recipe.discriminator(scaled(weights, dtype), images.astype(dtype), leading)
        return scores.astype(jnp.float32)

    def generator_loss(weights: Weights) -> tuple[Array, Array]:
        generator = recipe.generator(scaled(weights, dtype))
        prompts = {site: jnp.zeros(shape, dtype) for site, shape in generator.prompt_sites.items()}
        fake = generator(latents, prompts)
        return jax.nn.softplus(-judge(state.players[1], fake)).mean(), fake

    def discriminator_loss(weights: Weights, fake: Array) -> Array:
        scores, pull = jax.vjp(lambda images: judge(weights, images), real)
        slopes = pull(jnp.ones_like(scores))[0].astype(jnp.float32)
        penalty = recipe.gradient_penalty * jnp.sum(slopes**2) / len(real)
        return (jax.nn.softplus(-scores) + jax.nn.softplus(judge(weights, fake))).mean() + penalty

    (first, fake), by_generator = jax.value_and_grad(generator_loss, has_aux=True)(state.players[0])
    second, by_discriminator = jax.value_and_grad(discriminator_loss)(state.players[1], fake)
    updates, optimiser = optimiser_of(recipe).update(
        (by_generator, by_discriminator), state.optimiser
    )
    players: Any = optax.apply_updates(state.players, updates)
    decay = jnp.minimum(recipe.average_decay, state.step / (state.step + 9))  # Forgets the start.
    average: Any = optax.incremental_update(players[0], state.average, 1 - decay)
    return State(state.step + 1, players, optimiser, average), jnp.stack([first, second])


def conditions_of(pixels: np.ndarray) -> np.ndarray:
    """Pooled ResNet18 features at 160 px: square root, unit norm, whitened PCA."""
    if len(np.unique(pixels, axis=0)) <= instance64.CONDITION_SIZE:
        raise InputError(f"instance64 needs more than {instance64.CONDITION_SIZE} distinct images")
    extractor = Extractor(*load_backbone("resnet18", 160))
    features = unit_rows(np.sqrt(extractor.readable(open_images((pixels, None)))[1]))
    projected = (features - features.mean(axis=0)) @ public_basis(
        features, instance64.CONDITION_SIZE
    )
    return (projected / projected.std(axis=0)).astype(np.float32)


def main() -> None:
    recipe, random = RECIPES[ARCHITECTURE.value], np.random.default_rng(reporting.SEED.value)
    recipe = dataclasses.replace(recipe, steps=STEPS.value or recipe.steps)
    path = pathlib.Path(reporting.OUT.value, WEIGHTS_FILE)
    if path.exists():
        raise InputError(f"{path} exists, and prompts may depend on it; choose another --out")
    source = open_images(DATA.value, skip_unreadable=True)
    source.check()
    pixels, read = all_pixels(source, np.zeros(len(source.names)), size=recipe.size, channels=3)
    pixels, conditional = pixels[read >= 0], ARCHITECTURE.value == "instance64"
    conditions = conditions_of(pixels) if conditional else np.zeros((len(pixels), 0), np.float32)

    state, losses, width = init(recipe, random), [], conditions.shape[1]
    for _ in progress(range(recipe.steps), "Pretraining", recipe.steps):
        rows = random.integers(len(pixels), size=BATCH_SIZE.value)
        flipped = random.random((len(rows), 1, 1, 1)) < 0.5
        real = to_signed(np.where(flipped, pixels[rows, :, ::-1], pixels[rows]))
        latents = random.standard_normal((len(rows), _LATENT_SIZE), np.float32)
        latents[:, :width] = 0.95 * conditions[rows] + 0.31 * latents[:, :width]
        state, loss = step(recipe, state, real, latents, latents[:, :width])
        losses.append(np.asarray(loss))
    if not np.isfinite(losses).all():
        raise InputError("the training diverged; try another --seed")
    tensors = {name: np.asarray(w) for name, w in scaled(state.average, jnp.float16).items()}
    if conditional:
        tensors["conditions"] = random.permutation(conditions)[None, :_STORED_CONDITIONS].astype(
            np.float16
        )
    storage.write_bytes(path, safetensors.numpy.save(tensors))
    table = [
        {
            "losses": ARCHITECTURE.value,
            "step": steps[-1] + 1,
            "player": player,
            "loss": float(np.mean(np.array(losses)[steps, i])),
        }
        for steps in np.array_split(np.arange(recipe.steps), min(recipe.steps, 25))
        for i, player in enumerate(("generator", "discriminator"))
    ]
    reporting.write_table("pretraining", table)
    reporting.write_plot(
        "pretraining", table, x="step", y="loss", line="player", panel="losses", log=""
    )


if __name__ == "__main__":
    reporting.run(main)
