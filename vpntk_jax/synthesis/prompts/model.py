"""The prompts of a frozen generator, and how they become images."""

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from vpntk_jax.embedding.views import Views
from vpntk_jax.models.generators.base import Generator, with_channels
from vpntk_jax.models.layers import Maps
from vpntk_jax.runtime import devices
from vpntk_jax.synthesis.matching import Look
from vpntk_jax.synthesis.parameters import Parameters

# Stored prompts assume these two.
NOISE_SCALE = 0.85
MIX_SCALE = 1 / 11

_LATENT = ("modes", "shift", "mix")
_LATENT_PENALTY = 1.0  # Keeps latents where the generator was trained.


@flax.struct.dataclass
class PromptedGenerator:
    """A `Trainable`. `prompts` are where the fit starts, and those outside its site stay there."""

    generator: Generator
    prompts: Parameters
    channels: int = flax.struct.field(pytree_node=False)
    site: str = flax.struct.field(pytree_node=False)

    def start(self, key: Array) -> Parameters:
        if self.site == "pixel":
            classes, size = len(self.prompts.latent["shift"]), self.generator.size
            return Parameters({"pixel": jnp.zeros((classes, size, size, self.channels))}, {})
        return self.prompts if self.site == "layers" else Parameters(self.prompts.latent, {})

    def views(
        self, trained: Parameters, key: Array, classes: Int[Array, "class"], each: int, look: Look
    ) -> tuple[Views, Float[Array, ""]]:
        prompts = self.prompts.updated(trained)
        latents = devices.split_everywhere(draw_latents(key, prompts, classes, each))
        images = render(self.generator, prompts, latents, classes.repeat(each), self.channels)
        strayed = jnp.mean((jnp.mean(latents**2, axis=1) - 1) ** 2)
        return look(images), _LATENT_PENALTY * strayed * ("modes" in trained.latent)


def draw_latents(
    key: Array, prompts: Parameters, classes: Int[Array, "class"], per_class: int
) -> Float[Array, "class*per_class latent"]:
    modes, shift, mix = (prompts.latent[name][classes] for name in _LATENT)
    noise_key, mode_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, (len(classes), per_class, shift.shape[-1]))
    choices = jax.random.randint(mode_key, (len(classes), per_class), 0, modes.shape[1])
    chosen = jax.nn.one_hot(choices, modes.shape[1]) @ modes
    latents = NOISE_SCALE * noise + MIX_SCALE * noise @ mix + shift[:, None] + chosen
    return latents.reshape(-1, latents.shape[-1])


def render(
    generator: Generator,
    prompts: Parameters,
    latents: Array,
    labels: Int[Array, "batch"],
    channels: int,
) -> Maps:
    images = with_channels(generator(latents, prompts.shared), channels)
    if "pixel" in prompts.latent:
        return (images + prompts.latent["pixel"][labels]).clip(-1, 1)
    return images


@jax.jit(static_argnames="channels")
def draw_images(
    generator: Generator,
    prompts: Parameters,
    key: Array,
    labels: Int[Array, "batch"],
    channels: int,
) -> Maps:
    latents = draw_latents(key, prompts, jnp.asarray(labels), 1)
    return render(generator, prompts, latents, labels, channels)
