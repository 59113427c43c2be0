"""Makes the release. This is the main job's only look at the sensitive images.

In order: class counts; the survey; the structure, if there is a layout, or the tones; the labeller;
the codes, for a painter; each view's moments; and the class sums of the NTK embedding, standardised
by those moments. A single-query method has the sums, and counts if it must. See plan.py.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from vpntk_jax.boundary import survey
from vpntk_jax.boundary.classifier.features import described_pixels
from vpntk_jax.boundary.classifier.job import noised_labeller
from vpntk_jax.boundary.classifier.preprocessing import fitted
from vpntk_jax.boundary.codes import palettes, release_codes
from vpntk_jax.boundary.examples import PrivateData, pixel_passes
from vpntk_jax.boundary.moments import noised_statistics
from vpntk_jax.boundary.plan import RELEASE, WITH_CODES, share_of_tones
from vpntk_jax.boundary.structure import release_layout, with_templates
from vpntk_jax.boundary.survey import Counts, in_groups
from vpntk_jax.boundary.tones import release_tones
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.classifier.labeller import Labeller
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
from vpntk_jax.embedding.views import is_texture
from vpntk_jax.files.release import Release
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.presets.methods import LAID_OUT_VIEWS, METHODS, PAINTED_VIEWS
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.sums import Query, noised_sums
from vpntk_jax.structure import shapes
from vpntk_jax.structure.atlas import LARGEST_SIDE
from vpntk_jax.structure.codes import Coding
from vpntk_jax.structure.model import Layout
from vpntk_jax.structure.planes import Planes
from vpntk_jax.structure.tones import Tones

# Past this many images, kept pixels make way for the descriptors.
_MANY_IMAGES, _DESCRIPTOR_BYTES = 150_000, 8448


class Loaded(NamedTuple):
    model: Backbone
    identity: BackboneIdentity


class Wishes(NamedTuple):
    """The user's. Noised looks settle what is None."""

    size: int | None
    channels: int | None
    structure: bool | None
    codes: bool | None


class Surveyed(NamedTuple):
    """All of it is public or noised."""

    counts: Counts | None
    size: int
    channels: int
    layout: Layout | None = None
    painted: bool = False
    turnable: bool = False
    planes: Planes | None = None
    units: int | None = None  # Exact, where there are no counts.

    @property
    def laid_out(self) -> bool:
        return self.layout is not None and self.layout.is_strong


def keep_pixels(data: PrivateData[ImageSource], size: int | None, channels: int | None) -> None:
    """Call it before the images are read, so that one decoding serves all passes that follow."""
    decoder, many = data.source.decoder, max(0, len(data.source.names) - _MANY_IMAGES)
    decoder.room = MAX_KEPT_BYTES - many * _DESCRIPTOR_BYTES
    data.source.keep(*([(size, channels)] if size and channels else []))


def single_look(
    data: PrivateData[ImageSource],
    own: PrivateData[ImageSource],
    account: Account,
    size: int,
    channels: int,
) -> Surveyed:
    """For a single-query method. Where neighbours replace one, the size is public."""
    if data.classes.multi_label or account.budget.neighbours != "replace_one":
        return Surveyed(survey.noised_counts(account, own, again=False), size, channels)
    return Surveyed(None, size, channels, units=data.size)


def first_looks(data: PrivateData[ImageSource], account: Account, wishes: Wishes) -> Surveyed:
    """Images with no up and down get no structure unasked. Round cells do share an outline, but as
    a layout it would become each class's mark. All is painted, but for photographs (upright, and in
    colour) and images that one template a class describes well."""
    counts = survey.noised_counts(account, data, again=True)
    size = wishes.size or survey.noised_side(account, data, counts)
    channels = wishes.channels or survey.noised_channels(account, data, counts)
    may_paint = not wishes.structure if wishes.codes is None else wishes.codes
    upright, layout, planes = None, None, None
    if may_paint or wishes.structure is None:
        upright = survey.noised_uprightness(account, data, counts)
    turnable = bool(upright and upright.allows_turns)
    keep_pixels(data, size, channels)
    if wishes.structure or (wishes.structure is None and not turnable):
        side = min(size, LARGEST_SIDE)
        keep_pixels(data, side, channels)
        pixels, sizes = pixel_passes(data, side, channels, batch_size_for(side)), counts.groups
        if data.classes.multi_label:
            pixels, sizes = _as_one_class(pixels), np.array([counts.size])
        layout, planes = release_layout(
            account, pixels, sizes, side, channels, bool(wishes.structure)
        )
    refined = wishes.structure or (layout is not None and layout.is_strong)
    photographs = channels == 3 and bool(upright and upright.is_likely)
    painted = may_paint and (planes is not None if refined else not photographs)
    painted = painted or bool(wishes.codes)
    if wishes.size is None and not (refined or painted):
        size = min(size, shapes.LARGEST_PROMPTED)
    return Surveyed(counts, size, channels, layout, painted, turnable, planes)


def noised_release(
    data: PrivateData[ImageSource],
    own: PrivateData[ImageSource],
    account: Account,
    surveyed: Surveyed,
    *,
    settings: EmbeddingSettings,
    backbone: Loaded,
    describer: Loaded | None,
    public_pixels: np.ndarray,
    ntk: str,
    network: NetworkSpec | None = None,
) -> Release:
    """Spends the rest of the account's budget on `own`, which is this host's part of `data`.

    `describer` is the backbone of the labeller and the codes. `public_pixels` set the views' clips
    and priors.
    """
    method, counts = METHODS[settings.method], surveyed.counts
    groups = len(data.classes.names) + data.classes.multi_label
    plan = WITH_CODES if surveyed.painted else RELEASE
    if surveyed.painted:
        views = LAID_OUT_VIEWS if surveyed.laid_out else PAINTED_VIEWS
        method = dataclasses.replace(method, views=views)
    tones = None
    if counts and not data.classes.multi_label:
        tones = _tones(own, account, surveyed, counts)
    left = account.share_left / (1 - RELEASE["counts"].share)
    shares = {name: left * line.share for name, line in plan.items()}
    labeller, coding = None, None
    if describer and counts and (groups > 1 or surveyed.painted):
        labeller, coding = _from_descriptors(own, account, shares, surveyed, counts, describer)

    batch_size = batch_size_for(backbone.identity.input_size)
    viewer = Viewer(backbone.model, method)
    statistics = public_statistics(viewer.of_public(public_pixels, batch_size))
    pixels = pixel_passes(own, settings.size, settings.channels, batch_size)
    viewed = viewed_passes(viewer, pixels, len(own.source.names))
    if counts and not method.single_query:
        whitened = tuple(view for view in method.views if surveyed.painted and is_texture(view))
        statistics = noised_statistics(
            account, shares["scales"], viewed("Scales"), statistics, counts.size, whitened
        )
    widths = {view: len(each.centre) for view, each in statistics.items()}
    networks = random_networks(settings, widths, network)
    sums = _sums(account, viewed, statistics, networks, groups, ntk)

    report = account.report(data.classes.source)
    return Release(
        settings=settings,
        backbone=backbone.identity,
        classes=data.classes.names,
        multi_label=data.classes.multi_label,
        preparation=data.source.preparation,
        privacy=dataclasses.replace(report, size=surveyed.units) if counts is None else report,
        statistics=statistics,
        networks=networks,
        counts=data.size * class_shares(sums) if counts is None else counts.groups,
        sums=sums,
        labeller=labeller,
        layout=surveyed.layout,
        coding=coding,
        tones=tones,
    )


def _tones(
    data: PrivateData[ImageSource], account: Account, surveyed: Surveyed, counts: Counts
) -> Tones | None:
    """For a painter that has no layout. Other samples gain nothing by grading."""
    share = share_of_tones(counts.groups, account.noise_multiplier(1))
    if not (share and surveyed.painted) or surveyed.laid_out:
        return None
    pixels = pixel_passes(data, surveyed.size, surveyed.channels, batch_size_for(surveyed.size))
    return release_tones(account, share, pixels("Tones"), counts.groups)


def _from_descriptors(
    data: PrivateData[ImageSource],
    account: Account,
    shares: dict[str, float],
    surveyed: Surveyed,
    counts: Counts,
    backbone: Loaded,
) -> tuple[Labeller | None, Coding | None]:
    """The labeller and the codes, from one pass of their backbone."""
    each = batch_size_for(max(backbone.identity.input_size, surveyed.size))
    # NoisyGD may bundle a person's images, and does so in the order in which they come.
    batches = pixel_passes(data, surveyed.size, surveyed.channels, each, sort=False)("Descriptors")
    if surveyed.painted:
        program = RowProgram(palettes)
        batches = (r.with_columns(**program({"pixels": r.columns["pixels"]})) for r in batches)
        if not data.classes.multi_label:
            batches = with_templates(batches, surveyed.planes, "template")
    count, classes = len(data.source.names), len(data.classes.names)
    if len(counts.groups) > 1:
        part = account.part("labeller", Purpose.LABELLER, shares["labeller"])
        labeller, rows = noised_labeller(part, *backbone, batches, count, classes)
        prepare, weights = labeller.head.preprocessing.parts[0], labeller.head.weights[:, :-1]
    else:  # Of the labeller's work, only the descriptors' centre is of use.
        part = account.part("codes", Purpose.CODES, shares["labeller"])
        rows, prior = described_pixels(backbone.model, batches, count)
        size = max(counts.size, account.noise_multiplier(RELEASE["counts"].share))
        labeller, prepare = None, fitted(part, rows, size, Remedies(), prior, None)[0]
        weights = np.zeros((1, prepare.outputs))
    if not surveyed.painted:
        return labeller, None
    structure = surveyed.layout and surveyed.layout.structure
    found = release_codes(
        account, shares["codes"], in_groups(rows), prepare, weights, counts, structure
    )
    return labeller, Coding(backbone.identity, prepare, *found, surveyed.turnable)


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
    answers = noised_sums(account, queries, map(in_groups, viewed("Release")), program)
    return {view: answers.pop(f"sums/{view}").value.astype(np.float32) for view in networks}


def _as_one_class(pixels: Pass) -> Pass:
    return lambda title: (r.with_columns(labels=np.zeros(len(r), np.int32)) for r in pixels(title))
