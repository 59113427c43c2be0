"""Makes the release. This is the main job's only look at the sensitive images.

In order: class counts; the structure; the labeller; each view's moments; and the class sums of the
NTK embedding, standardised by those noised moments. A single-query method has the sums, and counts
if it must.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from vpntk_jax.boundary.classifier.job import noised_labeller
from vpntk_jax.boundary.examples import PrivateData, pixel_passes
from vpntk_jax.boundary.moments import noised_statistics
from vpntk_jax.boundary.plan import RELEASE
from vpntk_jax.boundary.structure import release_layout
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.data.decoding import MAX_KEPT_BYTES
from vpntk_jax.embedding import programs
from vpntk_jax.embedding.networks import Network
from vpntk_jax.embedding.own_network import NetworkSpec
from vpntk_jax.embedding.passes import Pass, viewed_passes
from vpntk_jax.embedding.settings import EmbeddingSettings, random_networks
from vpntk_jax.embedding.statistics import Statistics, class_shares, public_statistics
from vpntk_jax.embedding.viewer import Viewer
from vpntk_jax.files.release import Release
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.privacy.sums import Query, noised_sums
from vpntk_jax.structure.atlas import LARGEST_SIDE

COUNTS_SHARE, STATISTICS_SHARE, LABELLER_SHARE = (
    RELEASE[n].share for n in ("counts", "scales", "labeller")
)

# Past this many images, kept pixels make way for the labeller's features.
_MANY_IMAGES, _FEATURE_BYTES = 150_000, 8448
_ROWS = 4096  # To count at a time.


class Loaded(NamedTuple):
    model: Backbone
    identity: BackboneIdentity


def keep_pixels(data: PrivateData[ImageSource], settings: EmbeddingSettings) -> None:
    """Call it before the images are first read, so that one decoding serves every pass."""
    decoder, sides = data.source.decoder, {min(settings.size, LARGEST_SIDE), settings.size}
    decoder.room = MAX_KEPT_BYTES - max(0, len(data.source.names) - _MANY_IMAGES) * _FEATURE_BYTES
    data.source.keep(*((side, settings.channels) for side in sorted(sides)))


def noised_release(
    data: PrivateData[ImageSource],
    account: Account,
    *,
    settings: EmbeddingSettings,
    backbone: Loaded,
    labeller_backbone: Loaded | None,
    public_pixels: np.ndarray,
    ntk: str,
    structure: bool | None = None,
    network: NetworkSpec | None = None,
) -> Release:
    """Spends the rest of the account's budget. `public_pixels` set the clips and the priors.
    With `structure` as None, a noised survey decides whether one is released."""
    method, multi_label = METHODS[settings.method], data.classes.multi_label
    side = min(settings.size, LARGEST_SIDE)
    classes, own = len(data.classes.names), data.checked()
    groups, count = classes + multi_label, len(own.source.names)
    batch_size = batch_size_for(
        max(b.identity.input_size for b in (backbone, labeller_backbone) if b)
    )
    viewer = Viewer(backbone.model, method)
    statistics = public_statistics(viewer.of_public(public_pixels, batch_size))
    pixels = pixel_passes(own, settings.size, settings.channels, batch_size)
    viewed = viewed_passes(viewer, pixels, count)

    counts, size, layout, labeller = None, None, None, None
    if multi_label or not (method.single_query and account.budget.neighbours == "replace_one"):
        counts, size = _counts(account, own, groups)
    before = account.share_left
    if counts is not None and not method.single_query and structure is not False:
        small = pixel_passes(own, side, settings.channels, batch_size_for(side))
        sizes, small = (np.array([size]), _as_one_class(small)) if multi_label else (counts, small)
        layout = release_layout(account, small, sizes, side, settings.channels, bool(structure))
    left = account.share_left / before  # All the rest pay for the structure in proportion.
    if labeller_backbone is not None:
        part = account.part("labeller", Purpose.LABELLER, left * RELEASE["labeller"].share)
        # NoisyGD may bundle a person's images, and does so in the order in which they come.
        in_order = pixel_passes(own, settings.size, settings.channels, batch_size, sort=False)
        labeller, _ = noised_labeller(
            part, *labeller_backbone, in_order("Labeller"), count, classes
        )
    if size is not None and not method.single_query:
        share = left * RELEASE["scales"].share
        statistics = noised_statistics(account, share, viewed("Scales"), statistics, size)
    widths = {view: len(each.centre) for view, each in statistics.items()}
    networks = random_networks(settings, widths, network)
    sums = _sums(account, viewed, statistics, networks, groups, ntk)

    report = account.report(data.classes.source)
    return Release(
        settings=settings,
        backbone=backbone.identity,
        classes=data.classes.names,
        multi_label=multi_label,
        preparation=data.source.preparation,
        privacy=dataclasses.replace(report, size=data.size) if counts is None else report,
        statistics=statistics,
        networks=networks,
        counts=data.size * class_shares(sums) if counts is None else counts,
        sums=sums,
        labeller=labeller,
        layout=layout,
    )


def _counts(
    account: Account, data: PrivateData[ImageSource], groups: int
) -> tuple[np.ndarray, float]:
    """Of each group, and of all. With several labels an image the first do not add up to that."""
    query = Query(purpose=Purpose.COUNTS, share=RELEASE["counts"].share, shape=())
    queries = {"counts": dataclasses.replace(query, classes=groups)}
    queries |= {"size": query} if data.classes.multi_label else {}
    rows = data.rows().scaled(data.source.decoder.looks(data.source.rows)["readable"])
    found = noised_sums(account, queries, _in_groups(rows).batches(_ROWS), programs.counts)
    return found["counts"].value, found.get("size", found["counts"]).value.sum()


def _sums(
    account: Account,
    viewed: Pass,
    statistics: dict[str, Statistics],
    networks: dict[str, Network],
    groups: int,
    ntk: str,
) -> dict[str, np.ndarray]:
    """Takes all that is left, in equal shares for the views."""
    share = account.share_left / len(networks)
    query = Query(purpose=Purpose.EMBEDDING, share=share, shape=(), fill=True, classes=groups)
    queries = {
        f"sums/{view}": dataclasses.replace(query, shape=network.parameters.shape)
        for view, network in networks.items()
    }
    program = RowProgram(programs.gradients, statistics, networks, ntk=ntk)
    answers = noised_sums(account, queries, map(_in_groups, viewed("Release")), program)
    return {view: answers.pop(f"sums/{view}").value.astype(np.float32) for view in networks}


def _as_one_class(pixels: Pass) -> Pass:
    return lambda title: (r.with_columns(labels=np.zeros(len(r), np.int32)) for r in pixels(title))


def _in_groups(rows: Rows) -> Rows:
    """With several labels an image, those with none make one more group."""
    if rows.labels.ndim == 1:
        return rows
    found = rows.labels > 0
    return rows.with_columns(labels=np.column_stack([found, ~found.any(axis=1)]))
