"""Shows the data as a spend would read it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.data.base import Reading
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.checks.overview import overview
from vpntk_jax.data.checks.spending import spending_concerns
from vpntk_jax.data.labels.classes import ClassesNotTyped, classes_of, typed_classes
from vpntk_jax.data.labels.persons import UnitInDoubt, persons_of
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import require_choice, require_integer
from vpntk_jax.files import runs
from vpntk_jax.reports.preview import claim_preview, write_preview


def preview(
    data: Data,
    *,
    out: PathLike,
    classes: Sequence[str] | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    size: int = 32,
    channels: int = 3,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """Reads `data` as a spend would, and reports what it finds. It spends nothing.

    What it writes is SENSITIVE: real images, exact counts and file names.

    Args:
      data: images as for `release`.
      out: a folder for seen/, preview.json and preview.html, outside any that is to be published.
      classes: the public list of classes.
      person_column: names the persons: a column, DICOM tag, TFDS feature or .npz array.
      person_pattern: the same, by the first group of this regular expression in file names.
      size: the side of the pictures in seen/: that of the synthesis, or a classifier's input.
      channels: 3 for colour, 1 for grey.
      **reading: how to read `data`; see docs/data.md.

    Returns:
      What preview.json holds: `images`, `classes` (name to count), `persons` (a count, or None
      for a guarantee per image), `warnings`, and `stops`, those of them that would stop a spend.
    """
    require_integer("size", size, 8, 1024)
    require_choice("channels", channels, (1, 3))
    runs.keep_apart(data, out)
    claim_preview(out)
    source = open_images(data, person_column, **reading)
    # A preview is for seeing what is wrong, so it goes on wherever it can.
    going_on = dataclasses.replace(source, reading={**source.reading, "ignore_checks": True})
    chosen, concerns = classes_of(going_on, classes, unlabelled=True), []
    try:
        typed_classes(going_on, classes, unlabelled=True)
    except ClassesNotTyped as doubt:
        concerns.append(Concern(str(doubt), "fatal"))
    try:
        persons = persons_of(source, person_column, person_pattern)
    except UnitInDoubt as doubt:
        persons = None
        concerns.append(Concern(str(doubt), "fatal"))
    concerns += spending_concerns(source, chosen, persons)
    return write_preview(out, overview(source, chosen, persons, concerns, (size, channels)))
