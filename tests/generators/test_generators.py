import chex
import jax
import numpy as np
import pytest
import safetensors.numpy

from vpntk_jax.generators.base import zero_prompts
from vpntk_jax.generators.loading import BUILT_IN, load_generator

render = jax.jit(lambda generator, latents, prompts: generator(latents, prompts))


@pytest.mark.parametrize("name", BUILT_IN)
def test_zero_prompts_give_the_reference_images(name, shared):
    reference = safetensors.numpy.load_file(shared / "generator" / "reference.safetensors")
    generator = load_generator(name)
    images = render(generator, reference[f"{name}.latent"], zero_prompts(generator))
    chex.assert_trees_all_close(images, reference[f"{name}.images"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "size"), [("plain32", 32), ("instance64", 32), ("instance64", 256)]
)
def test_keeps_the_protocol(name, size):
    generator = load_generator(name, size)
    latents = jax.random.normal(jax.random.key(0), (2, generator.latent_size))
    prompts = zero_prompts(generator)
    images = render(generator, latents, prompts)
    chex.assert_shape(images, (2, size, size, 3))
    chex.assert_rank(generator.conditions, 2)
    assert abs(images).max() <= 1
    chex.assert_trees_all_close(render(generator, latents.at[0].set(9), prompts)[1:], images[1:])
    for site, shape in generator.prompt_sites.items():
        prompt = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        moved = render(generator, latents, prompts | {site: prompt})
        assert abs(moved - images).max() > 1e-3, site
