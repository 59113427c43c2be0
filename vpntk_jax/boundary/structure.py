"""Releases the layout that images share: a survey, templates, then how images vary about them.

Every contribution is filled or clipped to a public norm. Every scale that it is measured in, and
every template that it is aligned to, comes from an earlier noised answer.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Array

from vpntk_jax.boundary.stages import Stages, noised_clusters
from vpntk_jax.embedding.passes import Pass
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.runtime.devices import overlapped
from vpntk_jax.structure import atlas as atlases
from vpntk_jax.structure import mixture as mixtures
from vpntk_jax.structure import poses, shares, survey
from vpntk_jax.structure.model import Layout, structure_of
from vpntk_jax.structure.shares import Shares


def release_layout(
    account: Account, pixels: Pass, counts: np.ndarray, side: int, channels: int, always: bool
) -> Layout:
    """Each row has one class, and `counts` are noised. Unless `always`, nothing is spent after a
    survey that finds no layout."""
    counts = np.maximum(counts, account.noise_multiplier(shares.MOST))
    stages = Stages(account, "structure", Purpose.STRUCTURE)
    found = _survey(stages, pixels("Survey"), counts, channels)
    if found.explained < shares.SHARED_LAYOUT and not always:
        return Layout(found.explained, None)
    share = shares.of_structure(counts / account.noise_multiplier(1))
    counts_over_noise = counts / account.noise_multiplier(share.total)
    atlas = atlases.blank_atlas(len(counts), side, channels if found.colour else 1)
    for number, part in enumerate(share.rounds):
        held = list[Rows]()
        before, described = atlas, _described(pixels(f"Structure {number + 1}"), atlas, held)
        atlas = _round(stages, f"round{number}", part, described, atlas, counts)
    step = (atlas.means - before.means)[:, : mixtures.VARIED].astype(np.float16)
    for number, rows in enumerate(held):
        held[number] = rows.with_columns(varied=rows.columns["varied"] - step[rows.labels])
    basis = _basis(stages, share, held, atlas, counts.sum(), counts_over_noise.sum())
    mixture = None
    if share.clustering and (mixture := mixtures.first_clusters(basis, counts_over_noise)):
        mixture = noised_clusters(stages, share.clustering, held, basis, mixture, counts)
    mixture = mixture or mixtures.one_cluster(basis, len(counts))
    basis = mixtures.calmed(basis, atlas, counts_over_noise.sum())
    return Layout(found.explained, structure_of(atlas, basis, mixture))


def _survey(
    stages: Stages, batches: Iterable[Rows], counts: np.ndarray, channels: int
) -> survey.Survey:
    share = shares.of_survey(survey.tolerable_noise(counts) / stages.account.noise_multiplier(1))
    queries = {"band": stages.query(share, (survey.BAND,), fill=True, classes=len(counts))}
    if channels > 1:
        queries["colour"] = stages.query(share * shares.COLOUR, ())
    band, *colour = stages.ask("survey", batches, RowProgram(_marks), **queries)
    is_grey = all(c.value + 2 * c.noise_stddev < counts.sum() / 2 for c in colour)
    return survey.Survey(survey.explained_share(*band, counts), not is_grey)


def _marks(columns: Columns) -> dict[str, Factors]:
    band, colour = survey.marks(columns["pixels"] / 127.5 - 1)
    return {"band": as_factors(band), "colour": as_factors(colour)}


def _described(batches: Iterable[Rows], atlas: atlases.Atlas, held: list[Rows]) -> Iterator[Rows]:
    """Aligns each image to its template. The deviations' leading values also go to `held`."""
    mean_poses = atlas.means[:, : poses.pose_size(atlas.channels)].astype(np.float32)
    aligner = poses.aligner_for(atlas.templates, atlas.distance)
    program = RowProgram(_deviations, aligner, mean_poses, channels=atlas.channels)
    for rows, found in overlapped(lambda rows: (rows, np.asarray(program(rows.columns))), batches):
        rows = Rows(rows.unit, rows.units, rows.weights, {"labels": rows.labels})
        held.append(rows.with_columns(varied=found[:, : mixtures.VARIED].astype(np.float16)))
        yield rows.with_columns(found=found)


def _deviations(
    aligner: poses.Aligner | None, mean_poses: Array, columns: Columns, channels: int
) -> Array:
    images = columns["pixels"] / 127.5 - 1
    images = images.mean(axis=-1, keepdims=True) if channels == 1 else images
    return atlases.deviations(aligner, mean_poses, images, columns["labels"])


def _round(
    stages: Stages,
    name: str,
    share: float,
    described: Iterable[Rows],
    atlas: atlases.Atlas,
    counts: np.ndarray,
) -> atlases.Atlas:
    """Releases the deviations' mean direction in each class, and their typical length."""

    def contribute(columns: Columns) -> dict[str, Factors]:
        found = columns["found"].astype(np.float64)
        growth = np.log(np.linalg.norm(found, axis=1, keepdims=True) / atlas.distance + 1e-9)
        return {"directions": as_factors(found), "distance": as_factors(growth)}

    own = share * shares.DISTANCE
    sums, growth = stages.ask(
        name,
        described,
        contribute,
        directions=stages.query(share - own, atlas.means.shape[1:], fill=True, classes=len(counts)),
        distance=stages.query(own, ()),
    )
    return atlases.improved(atlas, sums, growth, counts)


def _basis(
    stages: Stages,
    share: Shares,
    held: list[Rows],
    atlas: atlases.Atlas,
    size: float,
    size_over_noise: float,
) -> mixtures.Basis:
    """Each value's spread, from absolute values, which bear noise far better than squares do.
    Then the components of the values that vary most."""

    def sizes(columns: Columns) -> dict[str, Factors]:
        return {"sizes": as_factors(np.abs(columns["varied"], dtype=np.float64) / atlas.distance)}

    query = stages.query(share.spreads, (mixtures.VARIED,), clip=mixtures.HEADROOM)
    spreads = mixtures.spreads_of(atlas, *stages.ask("basis", held, sizes, sizes=query)[0], size)
    whitening = mixtures.whitener(spreads, size_over_noise)

    def outer(columns: Columns) -> dict[str, Factors]:
        return {"moment": Factors(*[(columns["varied"] @ whitening)[:, None]] * 2)}

    query = stages.query(share.components, whitening.shape[1:] * 2, fill=True)
    (moment,) = stages.ask("basis", held, outer, moment=query)
    return mixtures.basis_of(spreads, whitening, moment.value / size, moment.noise_stddev / size)
