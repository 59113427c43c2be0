"""Releases codes: their directions, their centre and scales, and each group's mixture over them.

Every contribution is filled or clipped to a public norm, and every direction and scale that it is
measured in comes from an earlier noised answer.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.boundary.plan import CODE_CLUSTERING, CODES
from vpntk_jax.boundary.stages import Stages, noised_clusters, stddevs_of
from vpntk_jax.boundary.survey import Counts
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Grouped
from vpntk_jax.runtime.devices import batch_size
from vpntk_jax.structure import codes, denoising
from vpntk_jax.structure import mixture as mixtures
from vpntk_jax.structure.model import Structure
from vpntk_jax.structure.planes import MOST


def palettes(batch: Columns) -> dict[str, Array]:
    return {"palette": codes.palette(to_signed(batch["pixels"]))}  # type: ignore[arg-type]


def release_codes(
    account: Account,
    share: float,
    data: Rows,
    prepare: Preprocessing,
    weights: Float[np.ndarray, "class feature"],
    noised: Counts,
    structure: Structure | None = None,
) -> tuple[np.ndarray, codes.Codes]:
    """Each group's sum of descriptors, and the codes. Spends `share`, or a little less.

    `data` has the labeller's "features" and each image's "palette", and its labels are groups.
    If it has each image's "template" in `structure`, the planes are the mixture's clusters.
    All else is noised; `weights` are the labeller's, or none.
    """
    account = account.part("codes", Purpose.CODES, share)
    stages = Stages(account, None, Purpose.CODES)
    counts = np.maximum(noised.groups, account.noise_multiplier(CODES["means"].share))
    size = max(noised.size, counts.max())
    each = batch_size(data.columns["features"].shape[1], most=256)
    program = RowProgram(_inputs, prepare)

    def inputs() -> Iterator[Rows]:
        for rows in data.batches(each):
            found = np.asarray(program({"features": rows.columns["features"]}), np.float64)
            yield rows.with_columns(features=found)

    sums, directions = _directions(stages, inputs, weights, counts)
    measure = RowProgram(_values, prepare, directions.astype(np.float32))
    held = [_only(rows, np.asarray(measure(rows.columns))) for rows in data.batches(each)]
    centre, scale = _centre_and_scale(stages, held, size)
    held = [_only(rows, (rows.columns["varied"] - centre) / scale) for rows in held]
    means = _means(stages, held, counts)
    held = [_only(rows, rows.columns["varied"] - _own(means, rows.labels)) for rows in held]
    basis = _basis(stages, held, size)
    mixture, by_plane = mixtures.one_cluster(basis, len(counts)), "template" in data.columns
    first = mixtures.first_clusters(basis, counts / account.noise_multiplier(1))
    if structure and by_plane:
        mixture = _by_plane(stages, held, basis, structure, counts)
    elif first and data.labels.ndim == 1:
        mixture = noised_clusters(stages, CODE_CLUSTERING, held, basis, first, counts)
    return sums, codes.codes_of(directions, centre, scale, means, basis, mixture, by_plane)


def _inputs(prepare: Preprocessing, batch: Columns) -> Array:
    return codes.standardised(prepare, batch["features"])


def _values(prepare: Preprocessing, directions: Array, batch: Columns) -> Array:
    return codes.values_of(prepare, directions, batch["features"], batch["palette"])


def _directions(
    stages: Stages, inputs: Callable[[], Iterator[Rows]], weights: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    query = stages.query(CODES["sums"].share, weights.shape[1:], classes=len(counts))
    (sums,) = stages.ask(
        "descriptors", inputs(), lambda c: {"sums": as_factors(c["features"])}, sums=query
    )
    telling = codes.telling_directions(weights, sums.value, counts)
    probes = codes.probes(telling)

    def outer(columns: Columns) -> dict[str, Factors]:
        rows = columns["features"]
        return {"products": Factors((rows @ probes)[:, None], rows[:, None])}

    query = stages.query(CODES["varying"].share, probes.T.shape, fill=True)
    (products,) = stages.ask("varying", inputs(), outer, products=query)
    return sums.value.astype(np.float32), codes.all_directions(telling, products.value.T)


def _centre_and_scale(
    stages: Stages, held: list[Rows], size: float
) -> tuple[np.ndarray, np.ndarray]:
    centre = (
        _sum(stages, "centre", CODES["centre"].share, held, lambda x: x, codes.CLIP).value / size
    )
    sizes = _sum(stages, "scale", CODES["scale"].share, held, lambda x: np.abs(x - centre), 1.0)
    return centre, stddevs_of(sizes) / size


def _means(stages: Stages, held: list[Rows], counts: np.ndarray) -> np.ndarray:
    """Each is shrunk towards the centre as far as its noise outweighs a spread of 1."""
    clip = mixtures.HEADROOM * held[0].columns["varied"].shape[1] ** 0.5
    sums = _sum(stages, "means", CODES["means"].share, held, lambda x: x, clip, len(counts))
    return sums.value * (counts / (counts**2 + sums.noise_stddev**2))[:, None]


def _basis(stages: Stages, held: list[Rows], size: float) -> mixtures.Basis:
    values = held[0].columns["varied"].shape[1]
    query = stages.query(CODES["covariance"].share, (values, values), clip=values)
    (moment,) = stages.ask(
        "basis", held, lambda c: {"moment": Factors(*[c["varied"][:, None]] * 2)}, moment=query
    )
    return codes.basis_of(moment.value / size, moment.noise_stddev / size)


def _by_plane(
    stages: Stages,
    held: list[Rows],
    basis: mixtures.Basis,
    structure: Structure,
    counts: np.ndarray,
) -> mixtures.Mixture:
    """A plane moves every class's codes alike, so that its move is a mean over many images."""
    planes, shape = np.asarray(structure.planes), basis.variances.shape
    shares = np.asarray(structure.choices, np.float64) @ np.eye(MOST)[planes]

    def contribute(moves: np.ndarray, columns: Columns) -> dict[str, Factors | Grouped]:
        own = np.where(columns["template"] < 0, -1, planes[columns["template"]])
        gaps = columns["varied"] @ basis.forward - moves[own]
        return {"moves": Grouped(as_factors(gaps), own), "moments": Factors(*[gaps[:, None]] * 2)}

    share = CODE_CLUSTERING.total - CODE_CLUSTERING.covariances
    query, unmoved = stages.query(share, shape, classes=MOST), np.zeros((MOST, *shape))
    (sums,) = stages.ask("planes", held, functools.partial(contribute, unmoved), moves=query)
    sizes = np.maximum(counts @ shares, 3 * sums.noise_stddev)
    moves = denoising.shrunk(sums.value / sizes[:, None], sums.noise_stddev / sizes)
    query = stages.query(CODE_CLUSTERING.covariances, shape * 2, classes=len(counts))
    (moments,) = stages.ask(
        "covariances", held, functools.partial(contribute, moves), moments=query
    )
    mixture = mixtures.Mixture(shares, moves - (shares @ moves)[:, None], np.zeros(0))
    return mixtures.with_spreads(mixture, basis, *moments, counts)


def _sum(
    stages: Stages,
    stage: str,
    share: float,
    held: list[Rows],
    of: Callable[[np.ndarray], np.ndarray],
    clip: float,
    groups: int | None = None,
) -> Noised:
    query = stages.query(share, held[0].columns["varied"].shape[1:], clip=clip, classes=groups)
    return stages.ask(stage, held, lambda c: {"sums": as_factors(of(c["varied"]))}, sums=query)[0]


def _own(means: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean of each row's group, or of its groups."""
    if labels.ndim == 1:
        return means[labels]
    return (labels > 0) @ means / (labels > 0).sum(axis=1, keepdims=True).clip(min=1)


def _only(rows: Rows, varied: np.ndarray) -> Rows:
    kept = {name: rows.columns[name] for name in ("labels", "template") if name in rows.columns}
    return Rows(rows.unit, rows.units, rows.weights, kept | {"varied": varied})
