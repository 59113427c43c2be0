"""Trains a built-in generator's architecture anew, on public images. It protects nothing."""

import dataclasses
import pathlib

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from vpntk_jax.classifier.preprocessing import public_basis, unit_rows
from vpntk_jax.core.public_data import PublicData
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, require_choice, require_integer, require_seed
from vpntk_jax.models.generators import pretraining
from vpntk_jax.models.generators.instance64 import CONDITION_SIZE
from vpntk_jax.models.generators.loading import WEIGHTS_FILE
from vpntk_jax.runtime.progress import progress

_STORED_CONDITIONS = 5000
_LATENT_SIZE = 128


def pretrain_generator(
    data: PublicData,
    *,
    out: storage.PathLike,
    architecture: str = "plain32",
    steps: int | None = None,
    batch_size: int = 128,
    seed: int = 0,
) -> Float[np.ndarray, "step player"]:
    """Trains a GAN, and returns the generator's and the discriminator's loss at each step.

    Args:
      data: the images. The weights can give them away.
      out: a folder, which a fit then takes as its `generator`.
      architecture: "plain32" or "instance64".
      steps: by default those of the built-in weights, which need a GPU.
      batch_size: images a step.
      seed: draws the first weights, the batches and the latents.
    """
    if not isinstance(data, PublicData):
        raise InputError("pretraining protects nothing, so it takes only PublicData")
    require_choice("architecture", architecture, pretraining.RECIPES)
    require_integer("batch_size", batch_size, 2, 65_536)
    require_seed(seed)
    recipe, random = pretraining.RECIPES[architecture], np.random.default_rng(seed)
    if steps is not None:
        require_integer("steps", steps, 1, 10**8)
        recipe = dataclasses.replace(recipe, steps=int(steps))
    if (path := pathlib.Path(out, WEIGHTS_FILE)).exists():
        raise InputError(f"{path} exists, and prompts may depend on it; choose another --out")
    pixels, conditional = data.pixels(recipe.size), architecture == "instance64"
    conditions = _conditions_of(pixels) if conditional else np.zeros((len(pixels), 0), np.float32)

    state, losses, width = pretraining.init(recipe, random), [], conditions.shape[1]
    for _ in progress(range(recipe.steps), "Pretraining", recipe.steps):
        rows = random.integers(len(pixels), size=batch_size)
        flipped = random.random((batch_size, 1, 1, 1)) < 0.5
        real = to_signed(np.where(flipped, pixels[rows, :, ::-1], pixels[rows]))
        latents = random.standard_normal((batch_size, _LATENT_SIZE), np.float32)
        latents[:, :width] = 0.95 * conditions[rows] + 0.31 * latents[:, :width]
        state, loss = pretraining.step(recipe, state, real, latents, latents[:, :width])
        losses.append(np.asarray(loss))
        if not np.isfinite(losses[-1]).all():
            raise InputError("the training diverged; try another --seed")
    average = pretraining.scaled({n: np.asarray(w) for n, w in state.average.items()}, np.float16)
    if conditional:
        stored = random.permutation(conditions)[None, :_STORED_CONDITIONS]
        average["conditions"] = stored.astype(np.float16)
    storage.write_bytes(path, safetensors.numpy.save(average))
    return np.array(losses)


def _conditions_of(pixels: np.ndarray) -> np.ndarray:
    """Pooled ResNet18 features at 160 px: square root, unit norm, whitened PCA."""
    if len(np.unique(pixels, axis=0)) <= CONDITION_SIZE:
        raise InputError(f"instance64 needs more than {CONDITION_SIZE} distinct images")
    features = unit_rows(np.sqrt(PublicData((pixels, None)).features("resnet18", 160)))
    projected = (features - features.mean(axis=0)) @ public_basis(features, CONDITION_SIZE)
    return (projected / projected.std(axis=0)).astype(np.float32)
