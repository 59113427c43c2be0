"""Draws images from a generator, with or without fitted prompts."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from vpntk_jax.data.pictures import to_pixels
from vpntk_jax.generators.base import Generator
from vpntk_jax.layers import Maps
from vpntk_jax.synthesis.prompts import (
    FittedPrompts,
    Prompts,
    draw_latents,
    initial_prompts,
    render,
)

_BATCH_SIZE = 64
_PUBLIC_BATCHES = 8


def class_samples(
    generator: Generator, fitted: FittedPrompts, count: int, seed: int
) -> Iterator[tuple[int, UInt8[np.ndarray, "size size channel"]]]:
    """`count` pairs of class and image, class by class, as evenly spread as `count` allows."""
    classes = len(fitted.classes)
    for label in range(classes):
        wanted = len(range(label, count, classes))
        for start in range(0, wanted, _BATCH_SIZE):
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), label), start)
            images = _draw(generator, fitted.prompts, key, label, fitted.channels)
            for pixels in to_pixels(np.asarray(images))[: wanted - start]:
                yield label, pixels


def public_samples(
    generator: Generator, channels: int
) -> UInt8[np.ndarray, "image size size channel"]:
    """What a fit starts from: public images, from which a release takes its clips and priors."""
    prompts_key, *keys = jax.random.split(jax.random.key(0), 1 + _PUBLIC_BATCHES)
    prompts = initial_prompts(prompts_key, generator, 1)
    return to_pixels(np.concatenate([_draw(generator, prompts, key, 0, channels) for key in keys]))


@functools.partial(jax.jit, static_argnames="channels")
def _draw(generator: Generator, prompts: Prompts, key: Array, label: int, channels: int) -> Maps:
    latents = draw_latents(key, prompts, jnp.array([label]), _BATCH_SIZE)
    return render(generator, prompts, latents, channels)
