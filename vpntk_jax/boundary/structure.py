"""Releases the layout that images share: a survey, planes, templates, and how images vary.

Every contribution is filled or clipped to a public norm. Every scale that it is measured in, and
every template that it is aligned to, comes from an earlier noised answer.
"""

from collections.abc import Iterable, Iterator

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vpntk_jax.boundary.planes import noised_planes
from vpntk_jax.boundary.stages import Stages, noised_clusters
from vpntk_jax.embedding.passes import Pass
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Grouped
from vpntk_jax.runtime.devices import overlapped
from vpntk_jax.structure import atlas as atlases
from vpntk_jax.structure import mixture as mixtures
from vpntk_jax.structure import poses, shares, survey
from vpntk_jax.structure.model import Layout, structure_of
from vpntk_jax.structure.planes import MOST, Planes, Templates, one_a_class, template_of
from vpntk_jax.structure.shares import Shares


def release_layout(
    account: Account, pixels: Pass, counts: np.ndarray, side: int, channels: int, always: bool
) -> tuple[Layout, Planes | None]:
    """Each row has one class, and `counts` are noised. Unless `always`, nothing is spent after a
    survey that finds no layout."""
    counts = np.maximum(counts, account.noise_multiplier(shares.MOST))
    stages = Stages(account, "structure", Purpose.STRUCTURE)
    found = _survey(stages, pixels("Survey"), counts, channels)
    if found.explained < shares.SHARED_LAYOUT and not always:
        return Layout(found.explained, None), None
    planes, templates, sizes = None, one_a_class(counts), counts / account.noise_multiplier(1)
    if searching := shares.of_planes(sizes):
        planes, templates = noised_planes(stages, searching, pixels("Planes"), counts)
    share, has_planes = shares.of_structure(sizes, planes is not None), planes is not None
    counts = templates.counts  # From here on, a row's label is its template.
    counts_over_noise = counts / account.noise_multiplier(share.total)
    atlas = atlases.blank_atlas(len(counts), side, channels if found.colour else 1)
    for number, part in enumerate(share.rounds):
        held = list[Rows]()
        before, batches = atlas, with_templates(pixels(f"Structure {number + 1}"), planes, "labels")
        described = _described(batches, atlas, has_planes, held)
        atlas = _round(stages, f"round{number}", part, described, atlas, templates, has_planes)
    step = (atlas.means - before.means)[:, : mixtures.VARIED].astype(np.float16)
    for number, rows in enumerate(held):
        held[number] = rows.with_columns(varied=rows.columns["varied"] - step[rows.labels])
    basis = _basis(stages, share, held, atlas, counts.sum(), counts_over_noise.sum(), has_planes)
    mixture = None
    if share.clustering and (mixture := mixtures.first_clusters(basis, counts_over_noise)):
        mixture = noised_clusters(stages, share.clustering, held, basis, mixture, counts)
    mixture = mixture or mixtures.one_cluster(basis, len(counts))
    basis = mixtures.calmed(basis, atlas, counts_over_noise.sum(), has_planes)
    return Layout(found.explained, structure_of(atlas, basis, mixture, templates)), planes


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


def with_templates(batches: Iterable[Rows], planes: Planes | None, column: str) -> Iterable[Rows]:
    if planes is None:
        return batches
    program = RowProgram(_template, planes)
    return (rows.with_columns(**{column: np.asarray(program(rows.columns))}) for rows in batches)


def _template(planes: Planes, columns: Columns) -> Array:
    labels = columns["labels"]
    return jnp.where(labels < 0, -1, template_of(planes, columns["pixels"] / 127.5 - 1, labels))


def _described(
    batches: Iterable[Rows], atlas: atlases.Atlas, has_planes: bool, held: list[Rows]
) -> Iterator[Rows]:
    """Aligns each image to its template. The deviations' leading values also go to `held`."""
    means, channels = atlas.means.astype(np.float32), atlas.channels
    if has_planes:
        program = RowProgram(_standardised_deviations, means, channels=channels)
    else:
        aligner = poses.aligner_for(atlas.templates, atlas.distance)
        mean_poses = means[:, : poses.pose_size(channels)]
        program = RowProgram(_deviations, aligner, mean_poses, channels=channels)
    for rows, found in overlapped(lambda rows: (rows, np.asarray(program(rows.columns))), batches):
        rows = Rows(rows.unit, rows.units, rows.weights, {"labels": rows.labels})
        held.append(rows.with_columns(varied=found[:, : mixtures.VARIED].astype(np.float16)))
        yield rows.with_columns(found=found)


def _deviations(
    aligner: poses.Aligner | None, mean_poses: Array, columns: Columns, channels: int
) -> Array:
    return atlases.deviations(aligner, mean_poses, _images(columns, channels), columns["labels"])


def _standardised_deviations(means: Array, columns: Columns, channels: int) -> Array:
    return atlases.standardised_deviations(means, _images(columns, channels), columns["labels"])


def _images(columns: Columns, channels: int) -> Array:
    images = columns["pixels"] / 127.5 - 1
    return images.mean(axis=-1, keepdims=True) if channels == 1 else images


def _round(
    stages: Stages,
    name: str,
    share: float,
    described: Iterable[Rows],
    atlas: atlases.Atlas,
    templates: Templates,
    has_planes: bool,
) -> atlases.Atlas:
    """Releases the deviations' mean direction for each template, and their typical length."""

    def contribute(columns: Columns) -> dict[str, Factors | Grouped]:
        found, labels = columns["found"].astype(np.float64), columns["labels"]
        growth = np.log(np.linalg.norm(found, axis=1, keepdims=True) / atlas.distance + 1e-9)
        planes = np.where(labels < 0, -1, templates.planes[labels])
        return {
            "directions": as_factors(found),
            "distance": as_factors(growth),
            "by_plane": Grouped(as_factors(found), planes),
        }

    own, pooled = share * shares.DISTANCE, share * shares.BY_PLANE * has_planes
    groups, length = atlas.means.shape
    queries = {
        "directions": stages.query(share - own - pooled, (length,), fill=True, classes=groups),
        "distance": stages.query(own, ()),
    }
    if has_planes:
        queries["by_plane"] = stages.query(pooled, (length,), fill=True, classes=MOST)
    sums, growth, *by_plane = stages.ask(name, described, contribute, **queries)
    return atlases.improved(atlas, sums, growth, templates, *by_plane)


def _basis(
    stages: Stages,
    share: Shares,
    held: list[Rows],
    atlas: atlases.Atlas,
    size: float,
    size_over_noise: float,
    has_planes: bool,
) -> mixtures.Basis:
    """Each value's spread, from absolute values, which bear noise far better than squares do.
    Then the components of the values that vary most."""

    def sizes(columns: Columns) -> dict[str, Factors]:
        return {"sizes": as_factors(np.abs(columns["varied"], dtype=np.float64) / atlas.distance)}

    query = stages.query(share.spreads, (mixtures.VARIED,), clip=mixtures.HEADROOM)
    spreads = mixtures.spreads_of(atlas, *stages.ask("basis", held, sizes, sizes=query)[0], size)
    if has_planes:
        whitening = mixtures.pose_whitener(spreads, atlas.channels)
    else:
        whitening = mixtures.whitener(spreads, size_over_noise)

    def outer(columns: Columns) -> dict[str, Factors]:
        return {"moment": Factors(*[(columns["varied"] @ whitening)[:, None]] * 2)}

    query = stages.query(share.components, whitening.shape[1:] * 2, fill=True)
    (moment,) = stages.ask("basis", held, outer, moment=query)
    return mixtures.basis_of(spreads, whitening, moment.value / size, moment.noise_stddev / size)
