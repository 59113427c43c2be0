import chex
import jax
import numpy as np
import pytest
import safetensors.numpy

from vpntk_jax.generators.base import zero_prompts
from vpntk_jax.generators.loading import GENERATORS, load_generator

pytestmark = pytest.mark.parametrize("name", GENERATORS)

render = jax.jit(lambda generator, latents, prompts: generator(latents, prompts))


def test_zero_prompts_give_the_reference_images(name, shared):
    reference = safetensors.numpy.load_file(shared / "generator" / "reference.safetensors")
    generator = load_generator(name)
    images = render(generator, reference[f"{name}.latent"], zero_prompts(generator))
    chex.assert_trees_all_close(images, reference[f"{name}.images"], atol=1e-4)


def test_keeps_the_protocol(name):
    generator = load_generator(name)
    latents = jax.random.normal(jax.random.key(0), (4, generator.latent_size))
    prompts = zero_prompts(generator)
    images = render(generator, latents, prompts)
    chex.assert_shape(images, (4, generator.size, generator.size, 3))
    chex.assert_rank(generator.conditions, 2)
    assert abs(images).max() <= 1
    chex.assert_trees_all_close(render(generator, latents.at[0].set(9), prompts)[1:], images[1:])
    for site, shape in generator.prompt_sites.items():
        prompt = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        moved = render(generator, latents, prompts | {site: prompt})
        assert abs(moved - images).max() > 1e-3, site
