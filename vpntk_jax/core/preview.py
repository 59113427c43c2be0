"""Reads data as a spend would, and tells what would stop one. It spends nothing."""

import dataclasses
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Unpack

from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.checks.overview import Overview, overview
from vpntk_jax.data.checks.spending import spending_concerns
from vpntk_jax.data.labels.classes import classes_to_show, typed_classes
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.errors import InputError, require_choice, require_integer
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.default_ledger import default_ledger

__all__ = ["Data", "Reading", "look_over"]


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
    source, doubts = open_images(data, person_column, person_pattern=person_pattern, **reading), []
    going_on = dataclasses.replace(source, reading={**source.reading, "ignore_checks": True})
    try:
        chosen = typed_classes(going_on, classes, unlabelled=True)
    except InputError as doubt:
        chosen = classes_to_show(source)
        doubts.append(Concern(str(doubt), "fatal"))
    try:
        persons = persons_of(source, person_column, person_pattern)
        unit: str | None = "image" if persons is None else "person"
    except InputError as doubt:
        persons = unit = None
        doubts.insert(0, Concern(str(doubt), "fatal"))
    concerns = [*spending_concerns(source, chosen, persons), *doubts, *_of_ledger(data, unit)]
    return overview(source, chosen, persons, concerns, (size, channels))


def _of_ledger(data: Data, unit: str | None) -> Iterator[Concern]:
    """What earlier spends on this data have left, on the ledger that a spend would take unasked."""
    try:
        if not isinstance(data, str | os.PathLike) or not (path := default_ledger(data)).exists():
            return
        ledger = ledgers.read(path)
    except (InputError, OSError) as error:
        yield Concern(str(error), "fatal")
        return
    if unit not in (None, ledger.total.unit):
        text = f"the ledger {path} is kept for each {ledger.total.unit}, and not for each {unit}"
        yield Concern(f"{text}; name the persons as before, or another --ledger", "fatal")
    elif not ledger.epsilon_left:
        yield Concern(
            f"this data's budget of epsilon = {ledger.total.epsilon:.4g} is spent. If these "
            f"persons may bear more, raise it: vpntk budget --ledger={shlex.quote(str(path))} "
            "--total_epsilon=... --raise_total",
            "fatal",
        )
    else:
        yield Concern(f"The ledger {path} allows one more run epsilon = {ledger.epsilon_left:g}")
