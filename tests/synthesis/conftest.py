import dataclasses
import pathlib
import shutil

import jax.numpy as jnp
import pytest
from flax import nnx

from vpntk_jax.files.release import Release


@pytest.fixture(scope="session")
def small_release(tmp_path_factory, resnet):
    """Of `scans`, with a structure and a labeller. `small_release(view)` keeps that view alone, so
    that a fit compiles no backbone."""
    folder = tmp_path_factory.mktemp("small_release")
    shutil.unpack_archive(pathlib.Path(__file__).parents[1] / "stored" / "version3.zip", folder)
    whole = Release.load(folder)

    def with_one(view="whole.pixels", **changes):
        parts = {
            name: {view: vars(whole)[name][view]} for name in ("statistics", "networks", "sums")
        }
        return dataclasses.replace(whole, **parts | changes)

    return with_one


class Patterns(nnx.Module):
    size, latent_size, conditions = 8, 16, jnp.zeros((0, 0))

    def __init__(self):
        self.prompt_sites = {"bias": (8, 8)}
        self.pattern = nnx.Linear(16, 8 * 8, rngs=nnx.Rngs(0))

    def __call__(self, latents, prompts):
        grey = 0.2 * self.pattern(latents).reshape(-1, 8, 8) + prompts["bias"]
        return jnp.tanh(grey)[..., None].repeat(3, axis=-1)


@pytest.fixture(scope="session")
def generator():
    return Patterns()
