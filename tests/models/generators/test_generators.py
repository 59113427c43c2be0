import chex
import jax
import numpy as np
import pytest
import safetensors.numpy

from vpntk_jax.models.generators import sites
from vpntk_jax.models.generators.base import zero_prompts
from vpntk_jax.models.generators.loading import BUILT_IN, load_generator
from vpntk_jax.models.layers import convolve_padded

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


def test_a_large_batch_takes_other_forms_and_gives_the_same_images_and_gradients():
    generator, random = load_generator("plain32"), np.random.default_rng(0)
    latents = random.normal(size=(8, generator.latent_size)).astype("f")
    prompts = {k: random.normal(0, 0.2, s).astype("f") for k, s in generator.prompt_sites.items()}

    def plainly(generator, latents, prompts):
        weights = generator.weights
        stem = weights["stem.kernel"] + sites.INPUT_PATH_SCALE * prompts["input_path"]
        maps = (latents @ stem).reshape(-1, 4, 4, 256) + weights["stem.bias"]
        for i in range(7):
            maps = jax.nn.leaky_relu(sites.prompted(maps, prompts, i), 0.2)
            maps /= (2 * ((maps**2).mean(axis=-1, keepdims=True) + 1e-6)) ** 0.5
            if i < 6:
                maps = maps if i % 2 else maps.repeat(2, 1).repeat(2, 2)
                maps = convolve_padded(maps, weights[f"convs.{i}.kernel"], 1, 1)
                maps += weights[f"convs.{i}.bias"]
        rgb = weights["rgb.kernel"] + sites.OUTPUT_PATH_SCALE * prompts["output_path"]
        return jax.numpy.tanh(convolve_padded(maps, rgb, 1, 1))

    @jax.jit(static_argnums=0)
    def results(draw, generator):
        images, backward = jax.vjp(lambda *given: draw(generator, *given), latents, prompts)
        return images, backward(images)

    (images, gradients), (wanted, its) = results(render, generator), results(plainly, generator)
    chex.assert_trees_all_close(images, wanted, atol=1e-4)
    for found, expected in zip(jax.tree.leaves(gradients), jax.tree.leaves(its), strict=True):
        # A rounding error may flip a few of the activations' gates.
        assert np.linalg.norm(found - expected) < 1e-2 * np.linalg.norm(expected)
