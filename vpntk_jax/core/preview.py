"""Reads data as a spend would, and tells what would stop one. It spends nothing."""

import dataclasses
from collections.abc import Sequence
from typing import Unpack

from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.checks.overview import Overview, overview
from vpntk_jax.data.checks.spending import spending_concerns
from vpntk_jax.data.labels.classes import ClassesNotTyped, classes_to_show, typed_classes
from vpntk_jax.data.labels.persons import UnitInDoubt, persons_of
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.errors import require_choice, require_integer


def look_over(
    data: Data,
    *,
    classes: Sequence[str] | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    size: int = 32,
    channels: int = 3,
    **reading: Unpack[Reading],
) -> Overview:
    """Exact counts, the checks' findings and a few pictures of each class, all SENSITIVE.

    The arguments are those of `preview`. It goes on wherever it can, and lists what would stop a
    spend.
    """
    require_integer("size", size, 8, 1024)
    require_choice("channels", channels, (1, 3))
    source, doubts = open_images(data, person_column, **reading), []
    going_on = dataclasses.replace(source, reading={**source.reading, "ignore_checks": True})
    try:
        chosen = typed_classes(going_on, classes, unlabelled=True)
    except ClassesNotTyped as doubt:
        chosen = classes_to_show(source)
        doubts.append(Concern(str(doubt), "fatal"))
    try:
        persons = persons_of(source, person_column, person_pattern)
    except UnitInDoubt as doubt:
        persons = None
        doubts.insert(0, Concern(str(doubt), "fatal"))
    concerns = [*spending_concerns(source, chosen, persons), *doubts]
    return overview(source, chosen, persons, concerns, (size, channels))
