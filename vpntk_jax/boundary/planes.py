"""Finds the images' planes by noised k-means. A row's cluster depends on that row and on noised
centres alone, and every contribution has norm 1 at most."""

import functools
from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vpntk_jax.boundary.stages import Stages
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Grouped
from vpntk_jax.structure import planes, poses
from vpntk_jax.structure.planes import AXES, BAND, MOST, OUTLINE, Planes, Templates
from vpntk_jax.structure.shares import PlaneShares


def noised_planes(
    stages: Stages, share: PlaneShares, batches: Iterable[Rows], counts: np.ndarray
) -> tuple[Planes | None, Templates]:
    """None where one template a class does as well."""
    program, query = RowProgram(_marks), functools.partial(stages.query, fill=True)
    held = [rows.through(lambda c: _on_host(program(c)), "pixels") for rows in batches]

    def plain(columns: Columns) -> dict[str, Factors]:
        return {"by_class": as_factors(columns["band"])}

    by_class = query(share.by_class, (BAND,), classes=len(counts))
    before = planes.explained(*stages.ask("planes", held, plain, by_class=by_class)[0], counts)
    if before >= planes.ONE_WILL_DO:
        return None, planes.one_a_class(counts)
    mean, axes, centres = _centres(stages, share, held, counts.sum())
    by_plane, sizes = stages.ask(
        "planes",
        held,
        RowProgram(_clustered, centres, mean, axes),
        by_plane=query(share.by_plane, (BAND,), classes=MOST),
        sizes=query(share.sizes, (), classes=len(counts) * MOST),
    )
    found = sizes.value.reshape(-1, MOST)
    if not planes.are_better(planes.explained(*by_plane, found.sum(axis=0)), before):
        return None, planes.one_a_class(counts)
    templates = planes.templates_of(found, sizes.noise_stddev, counts)
    return Planes(mean, centres, planes.numbered(templates)), templates


def _centres(
    stages: Stages, share: PlaneShares, held: list[Rows], size: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outlines' mean, their strongest axes, and the planes' directions from that mean."""
    query = functools.partial(stages.query, fill=True)

    def outlines(columns: Columns) -> dict[str, Factors]:
        return {"mean": as_factors(columns["outline"])}

    mean = stages.ask("planes", held, outlines, mean=query(share.mean, (OUTLINE,)))[0].value / size

    def outer(columns: Columns) -> dict[str, Factors]:
        return {"moment": Factors(*[(columns["outline"] - mean)[:, None]] * 2)}

    (moment,) = stages.ask("planes", held, outer, moment=query(share.moment, (OUTLINE, OUTLINE)))
    axes = planes.axes_of(moment.value)
    centres = planes.first_centres() @ axes
    for number, part in enumerate(share.rounds):
        program, wanted = (
            RowProgram(_clustered, centres, mean, axes),
            query(part, (AXES,), classes=MOST),
        )
        (sums,) = stages.ask(f"planes{number}", held, program, along_axes=wanted)
        centres = planes.unit(sums.value) @ axes
    program = RowProgram(_clustered, centres, mean, axes)
    (sums,) = stages.ask(
        "planes", held, program, centres=query(share.centres, (OUTLINE,), classes=MOST)
    )
    return mean, axes, planes.unit(sums.value)


def _marks(columns: Columns) -> dict[str, Array]:
    images = columns["pixels"] / 127.5 - 1
    standard = planes.band(poses.standardised(images)[1])
    return {"outline": planes.outlines(images), "band": planes.band(images), "standard": standard}


def _on_host(columns: Columns) -> Columns:
    return {name: np.asarray(column) for name, column in columns.items()}


def _clustered(centres: Array, mean: Array, axes: Array, columns: Columns) -> dict:
    outlines = columns["outline"]
    own = planes.likeness(centres, mean, outlines).argmax(axis=1)
    return {
        "along_axes": Grouped(as_factors(planes.likeness(axes, mean, outlines)), own),
        "centres": Grouped(as_factors(outlines - mean), own),
        "by_plane": Grouped(as_factors(columns["standard"]), own),
        "sizes": Grouped(
            as_factors(jnp.ones_like(outlines[:, :1])), columns["labels"] * MOST + own
        ),
    }
