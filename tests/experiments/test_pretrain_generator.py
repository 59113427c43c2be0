import dataclasses

import jax
import numpy as np
import pytest

import vpntk_jax
from vpntk_jax.models.generators.loading import load_generator
from vpntk_jax.models.generators.pretraining import RECIPES


@pytest.fixture
def quick_compiling():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.usefixtures("quick_compiling")
def test_a_pretrained_generator_loads_from_its_folder(run, photos, tmp_path, monkeypatch):
    """Against a linear discriminator, which compiles far sooner."""
    linear = dataclasses.replace(
        RECIPES["plain32"],
        discriminator=lambda weights, images, _: (images.reshape(-1, 3072) @ weights["w"])[:, 0],
        shapes=(RECIPES["plain32"].shapes[0], lambda: {"w": (3072, 1)}),
    )
    monkeypatch.setitem(RECIPES, "plain32", linear)
    arguments = f"pretrain_generator --data={photos} --steps=4 --batch_size=4"
    assert [row["step"] for row in run(arguments, "pretraining")[::2]] == ["1", "2", "3", "4"]
    generator = load_generator(tmp_path)
    assert generator.size == 32
    # Biases began at 0.
    assert all(np.any(weights) for weights in jax.tree.leaves(generator) if weights.size)
    with pytest.raises(vpntk_jax.InputError, match="prompts may depend on it"):
        run(arguments)


@pytest.mark.parametrize("name", RECIPES)
def test_a_discriminator_scores_each_image(name):
    recipe = RECIPES[name]
    weights = {key: np.zeros(shape, np.float32) for key, shape in recipe.shapes[1]().items()}
    inputs = np.zeros((3, recipe.size, recipe.size, 3), np.float32), np.zeros((3, 64), np.float32)
    assert jax.eval_shape(recipe.discriminator, weights, *inputs).shape == (3,)
