"""Shows the data as a spend would read it."""

from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.core.preview import Data, Reading, look_over
from vpntk_jax.disk.storage import PathLike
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

    What it writes is SENSITIVE: real images, exact counts and file names. Only its owner may
    read it.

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
    claim_preview(out, data)
    found = look_over(
        data,
        classes=classes,
        person_column=person_column,
        person_pattern=person_pattern,
        size=size,
        channels=channels,
        **reading,
    )
    return write_preview(out, found)
