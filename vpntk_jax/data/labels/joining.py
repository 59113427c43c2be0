"""What both ways of joining a table to files share: repeated rows, and files without a row."""

from collections.abc import Sequence

from vpntk_jax.data.checks.concerns import Concern, loss
from vpntk_jax.data.labels.labelling import Column, separator_of
from vpntk_jax.data.labels.spelling import loose_key
from vpntk_jax.data.labels.spreadsheets import Table
from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import InputError, listed


def merged(
    table: Table, lines: Sequence[int], places: dict[Column, int], about: str, reading: Reading
) -> list[str]:
    """One row from all `lines` of one image, since an image that is counted twice is protected
    half as well. With several labels an image, each line may bring a finding."""
    cells, separator = [], separator_of(reading)
    for column, place in places.items():
        first, *others = values = [table.rows[line][place] for line in lines]
        differing = [n for n, cell in enumerate(others, 1) if loose_key(cell) != loose_key(first)]
        if not differing or column.flag == "person_candidate":
            cells.append(first)
        elif separator and column.flag == "label_column":
            cells.append(separator.join(values))
        else:
            raise InputError(
                f"{table.unit}s {lines[0]} and {lines[differing[0]]} of {table.name} disagree "
                f"about {about}, in the column {table.header[place]}"
                + "; if each is one finding, pass --multi_label"
                * (column.flag == "label_column")
            )
    return cells


def without_rows(
    unlisted: Sequence[str], total: int, cause: str, reading: Reading
) -> list[Concern]:
    if not unlisted:
        return []
    cause = f"{cause} ({listed(unlisted, 3)})"
    if reading.get("skip_unlisted"):
        return [Concern(f"Leaving out {len(unlisted):,} images, which {cause}")]
    return [loss(len(unlisted), total, cause, "add their rows, or pass --skip_unlisted")]
