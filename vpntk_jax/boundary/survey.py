"""A release's first looks: class sizes, and what kind of images these are.

Their answers settle what the user left open, and so what the rest of the budget buys.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from vpntk_jax.boundary.examples import PrivateData, pixel_passes
from vpntk_jax.boundary.plan import RELEASE, SURVEY, are_small, share_for
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors, ones
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Query, noised_sums
from vpntk_jax.structure import shapes, turns

_ROWS = 4096  # To count at a time.


class Counts(NamedTuple):
    """Noised. With several labels an image, the groups do not add up to the size."""

    groups: np.ndarray
    size: float


def noised_counts(account: Account, data: PrivateData[ImageSource], again: bool) -> Counts:
    """With `again`, small classes are counted once more: a mean is a sum over a count, and one
    that comes out too long pulls all samples towards one picture."""
    first, second = RELEASE["counts"].share, SURVEY["recounts"].share
    counts = _counted(account, data, first, "")
    if not (again and are_small(counts.groups, account.noise_multiplier(1))):
        return counts
    more, part = _counted(account, data, second, "survey/"), second / (first + second)
    groups = counts.groups + part * (more.groups - counts.groups)
    return Counts(groups, counts.size + part * (more.size - counts.size))


def _counted(account: Account, data: PrivateData[ImageSource], share: float, prefix: str) -> Counts:
    query = Query(purpose=Purpose.COUNTS, share=share, shape=())
    groups = len(data.classes.names) + data.classes.multi_label
    queries = {f"{prefix}counts": dataclasses.replace(query, classes=groups)}
    queries |= {f"{prefix}size": query} if data.classes.multi_label else {}
    batches = in_groups(_readable(data)).batches(_ROWS)
    found = noised_sums(
        account, queries, batches, lambda c: dict.fromkeys(queries, ones(c["labels"]))
    )
    values = [answer.value for answer in found.values()]
    return Counts(values[0], values[-1].sum())


def noised_side(account: Account, data: PrivateData[ImageSource], counts: Counts) -> int:
    """The size for the synthetic images, by the images' own."""
    share = share_for("side", shapes.tolerable_noise(counts.size) / account.noise_multiplier(1))
    query = Query(purpose=Purpose.SURVEY, share=share, shape=(len(shapes.SIDES) - 1,))
    votes = shapes.votes(data.source.decoder.looks(data.source.rows)["side"])
    batches, name = _readable(data).with_columns(votes=votes).batches(_ROWS), "survey/side"
    found = noised_sums(account, {name: query}, batches, lambda c: {name: as_factors(c["votes"])})
    return shapes.elected(found[name])


def noised_channels(account: Account, data: PrivateData[ImageSource], counts: Counts) -> int:
    share = share_for("colour", shapes.tolerable_noise(counts.size) / account.noise_multiplier(1))
    queries = {"survey/colour": Query(purpose=Purpose.SURVEY, share=share, shape=())}
    (found,) = noised_sums(account, queries, _thumbnails(data), RowProgram(_colour)).values()
    return shapes.channels_for(found, counts.size)


def noised_uprightness(
    account: Account, data: PrivateData[ImageSource], counts: Counts
) -> turns.Uprightness:
    sizes = np.maximum(counts.groups, 1)
    share = share_for("turns", turns.tolerable_noise(sizes) / account.noise_multiplier(1))
    query = Query(purpose=Purpose.SURVEY, share=share, shape=(turns.MARKS,), classes=len(sizes))
    found = noised_sums(account, {"survey/turns": query}, _thumbnails(data), RowProgram(_turns))
    return turns.uprightness(*found["survey/turns"], sizes)


def in_groups(rows: Rows) -> Rows:
    """With several labels an image, those with none make one more group."""
    if rows.labels.ndim == 1:
        return rows
    found = rows.labels > 0
    return rows.with_columns(labels=np.column_stack([found, ~found.any(axis=1)]))


def _readable(data: PrivateData[ImageSource]) -> Rows:
    return data.rows().scaled(data.source.decoder.looks(data.source.rows)["readable"])


def _thumbnails(data: PrivateData[ImageSource]) -> map:
    return map(in_groups, pixel_passes(data, turns.SIDE, 3, batch_size_for(turns.SIDE))("Survey"))


def _colour(batch: Columns) -> dict[str, Factors]:
    images = jnp.asarray(to_signed(batch["pixels"]))
    return {"survey/colour": as_factors(shapes.colourfulness(images))}


def _turns(batch: Columns) -> dict[str, Factors]:
    return {"survey/turns": as_factors(turns.marks(jnp.asarray(to_signed(batch["pixels"]))))}
