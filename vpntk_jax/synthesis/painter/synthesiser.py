"""The synthesiser that draws codes from the release, and paints them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vpntk_jax.disk import storage
from vpntk_jax.embedding.views import is_texture
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.models.backbones.vit import hastened
from vpntk_jax.models.layers import Maps
from vpntk_jax.presets.quality import Effort, Quality
from vpntk_jax.structure.codes import SUMS, Codes
from vpntk_jax.structure.model import Structure
from vpntk_jax.synthesis.embedders import tagged
from vpntk_jax.synthesis.matching import Matching
from vpntk_jax.synthesis.painter import network
from vpntk_jax.synthesis.painter.model import (
    Lessons,
    Painter,
    WithDescriptors,
    by_texture,
    descriptor_target,
)
from vpntk_jax.synthesis.painter.optimiser import muon
from vpntk_jax.synthesis.protocol import FitState, Gives, Order, Task
from vpntk_jax.synthesis.releases import Releases
from vpntk_jax.synthesis.sampling import Drawer, draw_samples

_REPULSION_RAMP = 150  # Steps. A painter starts further from the data than a generator does.
_MEMORY = 0.9  # Longer than the method's own, since a step has only two images of a class.


@dataclasses.dataclass(frozen=True)
class Painted:
    gives: ClassVar[Gives] = "images"
    summary: ClassVar[str] = (
        "Samples are codes from the release, painted by a small network that was fitted to it."
    )

    codes: tuple[Codes, ...]
    rows: Array
    shares: Array
    turnable: bool
    structures: tuple[Structure, ...]
    weights: network.Weights

    @staticmethod
    def effort(quality: Quality, size: int) -> Effort:
        return quality.painting(size)

    @staticmethod
    def kernel(task: Task) -> Matching:
        releases, shares = task.releases, coding_shares(task.releases)
        assert shares is not None
        held = [(n, part, part.coding) for n, part in enumerate(releases.parts) if part.coding]
        numbers, _, codings = zip(*held, strict=True)
        rows = releases.rows.clip(min=0)
        painter = Painter(
            tuple(coding.codes for coding in codings),
            jnp.asarray(rows[list(numbers)]),
            jnp.asarray(shares[list(numbers)], jnp.float32),
            releases.settings.size,
            releases.settings.channels,
            all(coding.turnable for coding in codings),
            structures_with_codes(releases),
        )
        largest = max((part for _, part, _ in held), key=lambda part: part.counts.sum())
        lessons = Lessons(
            painter,
            hastened(reload_backbone(codings[0].backbone, releases.weights)),
            tuple(coding.preprocessing for coding in codings),
            {view: each for view, each in largest.statistics.items() if is_texture(view)},
        )
        targets = tagged(
            descriptor_target(
                coding.sums[rows[n]], part.noise_on(SUMS), part.counts[rows[n]], shares[n]
            )
            for n, part, coding in held
        )
        return Matching(
            jax.device_put(lessons),
            WithDescriptors(releases.embedders),  # type: ignore[arg-type]
            by_texture(releases.targets, bool(painter.structures)) | targets,
            dataclasses.replace(task.settings, memory=task.settings.memory and _MEMORY),
            task.optimiser or muon(task.settings.steps, task.settings.shared_learning_rate),
            _REPULSION_RAMP,
        )

    @classmethod
    def of(cls, kernel: Any, state: FitState) -> Self:
        painter, weights = kernel.model.painter, jax.device_get(state.parameters.shared)
        drawing = painter.rows, painter.shares, painter.turnable, painter.structures
        return cls(painter.codes, *drawing, weights)

    def sample(self, order: Order) -> Iterator[Sample]:
        fitted = order.fitted
        shape = fitted.size, fitted.channels
        painter = Painter(
            self.codes, self.rows, self.shares, *shape, self.turnable, self.structures
        )
        draw = functools.partial(_painted, *jax.device_put((painter, self.weights)))
        drawer = Drawer(draw, fitted.size, relight=False)  # Stain and exposure are in the code.
        return draw_samples(drawer, order)

    def store(self) -> dict[str, Any]:
        own = {"rows": self.rows, "shares": self.shares, "turnable": np.array(self.turnable)}
        arrays = storage.in_section("painter", self.weights) | storage.in_section("drawing", own)
        for number, codes in enumerate(self.codes):
            arrays |= storage.in_section(f"codes{number}", codes._asdict())
        for number, structure in enumerate(self.structures):
            arrays |= storage.in_section(f"structure{number}", structure._asdict())
        return arrays

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        def parts(name: str, kind: type) -> tuple:
            sections = (storage.section(arrays, f"{name}{number}") for number in itertools.count())
            return tuple(kind(**section) for section in itertools.takewhile(bool, sections))

        own, weights = (storage.section(arrays, name) for name in ("drawing", "painter"))
        drawing = own["rows"], own["shares"], bool(own["turnable"]), parts("structure", Structure)
        return cls(parts("codes", Codes), *drawing, weights)


def coding_shares(releases: Releases) -> np.ndarray | None:
    """`releases.shares` among the parts that hold codes. None if a group is left without."""
    backbones = {part.coding.backbone for part in releases.parts if part.coding}
    shares = releases.shares * np.array([[part.coding is not None] for part in releases.parts])
    return shares / shares.sum(axis=0) if len(backbones) == 1 and shares.any(axis=0).all() else None


def structures_with_codes(releases: Releases) -> tuple[Structure, ...]:
    """One for each part that holds codes; or none, unless all of those have a strong layout."""
    layouts = [part.layout for part in releases.parts if part.coding]
    found = tuple(own.structure for own in layouts if own and own.is_strong and own.structure)
    return found if len(found) == len(layouts) else ()


@jax.jit
def _painted(painter: Painter, weights: network.Weights, key: Array, labels: Array) -> Maps:
    return painter.paint(weights, key, labels)[0]
