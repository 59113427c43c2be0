"""The synthesiser that prompts a frozen generator."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import jax

from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.generators.base import Generator
from vpntk_jax.presets.quality import Effort, Quality
from vpntk_jax.synthesis.matching import Matching, matching
from vpntk_jax.synthesis.parameters import Parameters, parameters_in
from vpntk_jax.synthesis.prompts.mapping import starting_prompts
from vpntk_jax.synthesis.prompts.model import PromptedGenerator, draw_images
from vpntk_jax.synthesis.protocol import FitState, Gives, Order, Task
from vpntk_jax.synthesis.sampling import PROMPTED_CANDIDATES, Drawer, draw_samples


@dataclasses.dataclass(frozen=True)
class Prompted:
    gives: ClassVar[Gives] = "images"
    summary: ClassVar[str] = "Samples come from a prompted generator."

    prompts: Parameters

    @staticmethod
    def effort(quality: Quality, size: int) -> Effort:
        return quality.prompting

    @staticmethod
    def kernel(task: Task) -> Matching:
        channels, site = task.releases.settings.channels, task.settings.site
        return matching(task, PromptedGenerator(task.source, first_prompts(task), channels, site))

    @classmethod
    def of(cls, kernel: Any, state: FitState) -> Self:
        return cls(jax.device_get(kernel.model.prompts.updated(state.parameters)))

    def sample(self, order: Order) -> Iterator[Sample]:
        drawer = drawer_of(order.source, self.prompts, order.fitted.channels)
        return draw_samples(drawer, order)

    def store(self) -> dict[str, Any]:
        return self.prompts.stored()

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(parameters_in(arrays))


def first_prompts(task: Task) -> Parameters:
    releases = task.releases
    scorer = releases.scorer if task.settings.mapping == "learned" else None
    classes, channels = len(releases.counts), releases.settings.channels
    return starting_prompts(task.source, classes, channels, scorer, task.settings.seed)


def drawer_of(generator: Generator, prompts: Parameters, channels: int) -> Drawer:
    draw = functools.partial(draw_images, generator, prompts, channels=channels)
    return Drawer(draw, generator.size, candidates=PROMPTED_CANDIDATES)
