"""The synthesiser that prompts a frozen generator."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp

from vpntk_jax.models.generators.base import Generator
from vpntk_jax.synthesis.parameters import Parameters, parameters_in
from vpntk_jax.synthesis.prompts.mapping import starting_prompts
from vpntk_jax.synthesis.prompts.model import PromptedGenerator, draw_images
from vpntk_jax.synthesis.protocol import Losses, Order, Task
from vpntk_jax.synthesis.resuming import is_begun, run_fit
from vpntk_jax.synthesis.sampling import Drawer, Sample, draw_samples

_NAME = "prompts"


@dataclasses.dataclass(frozen=True)
class Prompted:
    gives: ClassVar[Literal["images", "public images", "features"]] = "images"

    prompts: Parameters

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, Losses]:
        settings, embedding = task.prompting, task.release.settings
        # A checkpoint holds all that the mapping gave, unless a pull towards the start needs it.
        resumed = is_begun(task, _NAME) and settings.site != "pixel" and not settings.alpha
        start = first_prompts(task, learned=not resumed)
        trained = Parameters(start.latent, start.shared if settings.site == "layers" else {})
        if settings.site == "pixel":
            shape = (len(task.release.counts), embedding.size, embedding.size, embedding.channels)
            trained = Parameters({"pixel": jnp.zeros(shape)}, {})
        painter = PromptedGenerator(task.source, start, embedding.channels)
        trained, losses = run_fit(task, _NAME, painter, trained, settings)
        return cls(start.updated(trained)), losses

    def sample(self, order: Order) -> Iterator[Sample]:
        drawer = drawer_of(order.source, self.prompts, order.fitted.channels)
        return draw_samples(
            drawer, order.scorer, order.wanted, order.seed, order.fitted.multi_label
        )

    def store(self) -> dict[str, Any]:
        return self.prompts.stored()

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(parameters_in(arrays))


def first_prompts(task: Task, learned: bool = True) -> Parameters:
    scorer = task.scorer if learned and task.prompting.mapping == "learned" else None
    classes, channels = len(task.release.counts), task.release.settings.channels
    return starting_prompts(task.source, classes, channels, scorer, task.prompting.seed)


def drawer_of(generator: Generator, prompts: Parameters, channels: int) -> Drawer:
    draw = functools.partial(draw_images, generator, prompts, channels=channels)
    return Drawer(draw, generator.size)
