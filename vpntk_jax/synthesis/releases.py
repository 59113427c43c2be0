"""One release, or those of several hospitals, as one thing to fit to."""

import dataclasses
import functools
import hashlib
import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from vpntk_jax.classifier.combining import Site, combined_head
from vpntk_jax.classifier.labeller import Labeller, Scorer, scorer_of
from vpntk_jax.embedding.settings import EmbeddingSettings
from vpntk_jax.errors import InputError
from vpntk_jax.files.release import Release
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.privacy.report import PrivacyReport, Purpose
from vpntk_jax.privacy.sites import combined_claim
from vpntk_jax.structure.tones import Tones, mixed
from vpntk_jax.synthesis.embedders import Embedders, tagged
from vpntk_jax.synthesis.judging import budget_noise
from vpntk_jax.synthesis.loss import Target, targets_of
from vpntk_jax.synthesis.scoring import nearest_mean_scorer

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Releases:
    """Its classes are those of any part, and its groups follow from them as a release's do."""

    parts: tuple[Release, ...]

    @property
    def settings(self) -> EmbeddingSettings:
        """The parts' differ in nothing but the seed."""
        return self.parts[0].settings

    @property
    def multi_label(self) -> bool:
        return self.parts[0].multi_label

    @property
    def weights(self) -> Any:
        return next((part.weights for part in self.parts if part.weights is not None), None)

    @functools.cached_property
    def checksum(self) -> str:
        first, *others = checksums = sorted(part.checksum for part in self.parts)
        return hashlib.sha256(" ".join(checksums).encode()).hexdigest() if others else first

    def claim(self, disjoint: bool) -> PrivacyReport:
        """`disjoint` is the user's statement that no person is in two parts."""
        spends = [(part.privacy, part.sums[min(part.sums)]) for part in self.parts]
        return combined_claim(spends, disjoint=disjoint)

    @functools.cached_property
    def names(self) -> list[tuple[str, ...]]:
        """Each part's classes. A site that wrote NO_FINDING for "no finding" cannot release again
        for free, so such names take their first spelling, unless a part tells them apart."""
        keys = [[re.sub(r"[\s_-]", "", n.casefold()) for n in part.classes] for part in self.parts]
        apart, first = {key for own in keys for key in own if own.count(key) > 1}, dict[str, str]()
        return [
            tuple(
                name if key in apart else first.setdefault(key, name)
                for key, name in zip(own, part.classes, strict=True)
            )
            for own, part in zip(keys, self.parts, strict=True)
        ]

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.names for name in names))

    @functools.cached_property
    def rows(self) -> Int[np.ndarray, "part group"]:
        """Where each part keeps each group, or −1 if it does not list it."""
        places = ({name: row for row, name in enumerate(names)} for names in self.names)
        return np.array(
            [
                [own.get(name, -1) for name in self.classes] + [len(own)] * self.multi_label
                for own in places
            ]
        )

    @property
    def counts(self) -> Float[np.ndarray, "group"]:
        return self._counts.sum(axis=0)

    @property
    def strengths(self) -> Float[np.ndarray, "group"]:
        """Each group's size over the smallest useful one. Independent noises add in squares."""
        return np.linalg.norm(self._counts.clip(min=1) * self._embeds / self._least, axis=0)

    @property
    def sizes_over_noise(self) -> Float[np.ndarray, "group"]:
        """The same over `budget_noise`, for the verdict."""
        noises = np.array([[budget_noise(part.privacy)] for part in self.parts])
        return np.linalg.norm(self._counts.clip(min=0) / noises, axis=0)

    @functools.cached_property
    def shares(self) -> Float[np.ndarray, "part group"]:
        """Each part's say in each group: the inverse of its mean's variance, which is 1/n from
        sampling and, over the few dozen directions that a fit learns, (5σ/n)² from the noise."""
        return self._precisions / self._precisions.sum(axis=0)

    @functools.cached_property
    def explained(self) -> float | None:
        """The survey's finding, or None where no part paid for one."""
        says = zip(self.parts, self.shares @ self.counts.clip(min=1), strict=True)
        found = [(part.layout.explained, say) for part, say in says if part.layout is not None]
        values, weights = np.reshape(found, (-1, 2)).T
        return float(np.average(values, weights=weights)) if found else None

    @property
    def structure_shares(self) -> Float[np.ndarray, "part group"] | None:
        """As `shares`, among the parts that hold a structure. None if a group is left without."""
        holds = [bool(part.layout and part.layout.structure) for part in self.parts]
        shares = self.shares * np.array(holds)[:, None]
        return shares / shares.sum(axis=0) if shares.any(axis=0).all() else None

    @property
    def tones(self) -> Tones | None:
        """None unless the parts that hold them have most of the say in every group."""
        held = [(n, part.tones) for n, part in enumerate(self.parts) if part.tones]
        shares = self.shares[[n for n, _ in held]]
        if not (shares.sum(axis=0) > 0.5).all():
            return None
        parts = [Tones(*(values[self.rows[n]] for values in own)) for n, own in held]
        return mixed(parts, shares / shares.sum(axis=0))

    @functools.cached_property
    def embedders(self) -> Embedders:
        return Embedders(
            reload_backbone(self.parts[0].backbone, self.weights),
            tuple(part.statistics for part in self.parts),
            tuple(part.networks for part in self.parts),
        )

    @functools.cached_property
    def targets(self) -> dict[str, Target]:
        """By the names that `embedders` gives its embeddings."""
        found = []
        for part, rows, shares in zip(self.parts, self.rows, self.shares, strict=True):
            strengths = np.zeros(len(part.counts))
            strengths[rows[rows >= 0]] = self.strengths[rows >= 0]
            found.append(
                {
                    view: Target(target.means[rows], target.energy, shares.astype(np.float32))
                    for view, target in targets_of(part, strengths).items()
                    if view in part.networks
                }
            )
        return tagged(found)

    @functools.cached_property
    def labeller(self) -> Labeller | None:
        """The parts' labellers as one. None unless they compare every class with the others."""
        if len(self.parts) == 1:
            return self.parts[0].labeller
        held = [
            (p, p.labeller, n) for p, n in zip(self.parts, self.names, strict=True) if p.labeller
        ]
        if len({(labeller.backbone, labeller.descriptor) for _, labeller, _ in held}) != 1:
            return None
        sites = [Site(one.head, names, _counts_noise(part)) for part, one, names in held]
        try:
            return held[0][1]._replace(head=combined_head(sites, self.classes))
        except InputError:
            return None

    @functools.cached_property
    def scorer(self) -> Scorer:
        if self.labeller is None:
            return nearest_mean_scorer(self.embedders, self.targets)
        return scorer_of(self.labeller, self.weights)

    @functools.cached_property
    def _counts(self) -> Float[np.ndarray, "part group"]:
        pairs = zip(self.parts, self.rows, strict=True)
        return np.array([np.where(rows >= 0, part.counts[rows], 0) for part, rows in pairs])

    @property
    def _embeds(self) -> Bool[np.ndarray, "part group"]:
        return (self.rows >= 0) & np.array([[bool(part.networks)] for part in self.parts])

    @property
    def _precisions(self) -> Float[np.ndarray, "part group"]:
        sizes = self._counts.clip(min=1)
        return self._embeds * sizes**2 / (sizes + self._least**2)

    @property
    def _least(self) -> Float[np.ndarray, "part 1"]:
        return np.array([[part.privacy.smallest_useful_class] for part in self.parts])


def _counts_noise(release: Release) -> float:
    """Of its labeller's counts, which are the first thing that it pays for."""
    spends = release.privacy.mechanisms
    return next(spend.noise_stddev for spend in spends if spend.purpose == Purpose.LABELLER)


def together(release: Release | Sequence[Release]) -> Releases:
    parts = tuple(release) if isinstance(release, list | tuple) else (release,)
    if not parts or not all(isinstance(part, Release) for part in parts):
        raise InputError("release must be a Release, or a list of them; Release.load reads a file")
    releases = Releases(parts)  # type: ignore[arg-type]
    _require_alike(releases)
    releases.claim(disjoint=False)  # Refuses unlike guarantees, and the same release twice.
    return _in_one_shape(releases)


def _in_one_shape(releases: Releases) -> Releases:
    """Each site's noised looks choose its size and channels, and it cannot release again. So the
    fit takes the shape with the most say, and other sites give only their labellers and counts."""
    shapes = [(p.settings.size, p.settings.channels, p.backbone.input_size) for p in releases.parts]
    says = {shape: releases._precisions[[shape == own for own in shapes]] for shape in shapes}
    whole = {shape: say.sum() for shape, say in says.items() if say.any(axis=0).all()}
    if not whole:
        raise InputError(
            "these releases differ in --size or --channels, and no shape has every class. Fit them "
            "apart, and join their samples"
        )
    lead = releases.parts[shapes.index(chosen := max(sorted(whole), key=whole.__getitem__))]
    parts = list(releases.parts)
    for number in (n for n, shape in enumerate(shapes) if shape != chosen):
        _log.warning("Release %d sees images in another shape, so it only labels", number + 1)
        parts[number] = dataclasses.replace(
            parts[number],
            settings=lead.settings,
            backbone=lead.backbone,
            statistics={},
            networks={},
            layout=None,
            coding=None,
            tones=None,
            stored_checksum=parts[number].checksum,
        )
    return Releases(tuple(parts))


def _require_alike(releases: Releases) -> None:
    def terms(part: Release, names: Sequence[str]) -> dict[str, object]:
        return {
            "quality": part.settings.quality,
            "method": part.settings.method,
            "backbone": dataclasses.replace(
                part.backbone, input_size=releases.parts[0].backbone.input_size
            ),
            "framing": part.preparation.framing,
            "window": part.preparation.window,
            "multi_label": part.multi_label,
            # "No finding" must mean the same at each.
            "classes": sorted(names) if part.multi_label else None,
        }

    first, *others = map(terms, releases.parts, releases.names)
    for number, other in enumerate(others, 2):
        for name, value in other.items():
            if value != first[name]:
                raise InputError(
                    f"releases 1 and {number} cannot be fitted together: their --{name} is "
                    f"{first[name]} and {value}. Fit them apart, and join their samples"
                )
