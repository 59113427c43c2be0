"""Exact counts and a few pictures of each class, for a preview. All of it is sensitive."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.decoding import Shape
from vpntk_jax.data.labels.classes import Classes, present
from vpntk_jax.data.preparation import Preparation

_MOST_A_CLASS, _MOST_IN_ALL = 6, 240
_CLOSE_UP = 224  # A classifier's usual input.


class Seen(NamedTuple):
    name: str
    picture: Image.Image
    close_up: Image.Image | None  # Of a class's first picture, if that is smaller.


class Overview(NamedTuple):
    images: int  # That a spend would use.
    left_out: int
    classes: dict[str, int]
    persons: int | None
    preparation: Preparation
    warnings: list[str]
    stops: list[str]
    seen: dict[str, list[Seen]]


def overview(
    source: ImageSource,
    classes: Classes,
    persons: Sequence[str] | None,
    concerns: Sequence[Concern],
    shape: Shape,
) -> Overview:
    labels = classes.indices(source.labels)
    used = present(labels) & source.decoder.looks(source.rows)["readable"]
    members = {
        name: np.flatnonzero(used & (labels[:, at] == 1 if classes.multi_label else labels == at))
        for at, name in enumerate(classes.names)
    }
    each = int(np.clip(_MOST_IN_ALL // len(members), 1, _MOST_A_CLASS))
    # The middles of equal parts: files come sorted, and a volume's ends are empty.
    shown = {
        name: [int(part[len(part) // 2]) for part in np.array_split(rows, each) if len(part)]
        for name, rows in members.items()
    }
    pictures = _pictures(source, [row for rows in shown.values() for row in rows], shape)
    firsts = [rows[0] for rows in shown.values() if rows and shape[0] < _CLOSE_UP]
    close_ups = _pictures(source, firsts[: _MOST_IN_ALL // _MOST_A_CLASS], (_CLOSE_UP, 3))
    # The last of a kind counts, so that a finding that two checks share is shown once.
    concerns = list({concern.text: concern for concern in concerns}.values())
    concerns.sort(key=lambda concern: not concern.stops(source.reading))
    return Overview(
        images=int(used.sum()),
        left_out=int((~used).sum()),
        classes={name: len(rows) for name, rows in members.items()},
        persons=None if persons is None else len(set(itertools.compress(persons, used))),
        preparation=source.preparation,
        warnings=[str(c) if c.stops(source.reading) else c.text for c in concerns],
        stops=[str(c) for c in concerns if c.stops(source.reading)],
        seen={
            name: [Seen(source.names[row], pictures[row], close_ups.get(row)) for row in rows]
            for name, rows in shown.items()
        },
    )


def _pictures(source: ImageSource, rows: Sequence[int], shape: Shape) -> dict[int, Image.Image]:
    chosen = np.unique(np.array(rows, int))
    return {
        row: Image.fromarray(square[..., 0] if shape[1] == 1 else square)
        for row, square in zip(chosen.tolist(), source.subset(chosen).squares(*shape), strict=True)
        if square is not None
    }
