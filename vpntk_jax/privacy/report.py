"""privacy.json: the guarantee, and all that is needed to recompute it."""

import dataclasses
import enum
import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from vpntk_jax.privacy.budget import NEIGHBOURS
from vpntk_jax.privacy.dossier import Dossier

SMALLEST_CLASS = 5.0  # In standard deviations of the noise.


class Noised(NamedTuple):
    value: np.ndarray
    noise_stddev: float


class Purpose(enum.StrEnum):
    """What a mechanism is for. The values are stored, and shown in reports as they are."""

    COUNTS = "Class sizes"
    SCALES = "Centres and scales of the features"
    EMBEDDING = "The embedding that images are fitted to"
    STRUCTURE = "The images' shared layout"
    LABELLER = "The classifier that labels the images"
    MEAN = "The features' mean"
    PCA = "The private PCA"
    TRAINING = "Training the classifier"
    CALIBRATION = "Calibrating the probabilities"
    HOLDOUT = "Accuracy on held-out images"
    SURVEY = "A survey of the images' sizes, colours and poses"
    CODES = "Short codes of what images show"
    TONES = "Each class's exposure, stain and sharpness"
    PRECONDITIONER = "The features' second moments"
    THRESHOLD = "Choosing the operating point"
    NOVELTY = "Marking images unlike the training data"


# Format versions 1 and 2 stored no purposes. These are all the names that they began with.
_PURPOSES_BEFORE_VERSION_3 = {
    "counts": Purpose.COUNTS,
    **dict.fromkeys(("means", "squares", "overshoot"), Purpose.SCALES),
    "sums": Purpose.EMBEDDING,
    "labeller": Purpose.LABELLER,
    "mean": Purpose.MEAN,
    "second_moment": Purpose.PCA,
    "gradients": Purpose.TRAINING,
    "holdout": Purpose.HOLDOUT,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spend:
    """One entry of privacy.json: `count` Gaussians of the given L2 sensitivity and noise."""

    name: str
    purpose: Purpose
    sensitivity: float
    noise_stddev: float
    count: int

    @property
    def rho(self) -> float:
        return self.count * (self.sensitivity / self.noise_stddev) ** 2 / 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Occasion:
    """What the dossier tells of a spend besides its claim. All of it is published."""

    day: str | None = None  # UTC, on which the spend ended.
    ledger_total_epsilon: float | None = None
    ledger_spent_epsilon: float | None = None  # With this spend.
    persons: str | None = None  # How they were told apart; see `dossier.identified_by`.
    dossier: Dossier = dataclasses.field(default_factory=Dossier)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrivacyReport:
    """A run's guarantee. Two are equal if they claim the same, whatever their occasions.

    One that combines `sites` lists the mechanisms that the worst-placed unit is exposed to.
    """

    epsilon: float
    delta: float
    rho: float
    neighbours: str
    unit: str
    private: bool  # False for seeded noise.
    class_names_source: Literal["given", "data"]
    mechanisms: tuple[Spend, ...]
    size: int | None = None  # Only where the guarantee takes it as public.
    occasion: Occasion | None = dataclasses.field(default=None, compare=False)  # From version 3.
    sites: tuple["PrivacyReport", ...] = ()
    disjoint: bool | None = None  # Of `sites`: whether the user stated that nobody is in two.
    spend_id: str | None = None  # Of one site: a digest of noised values, to know it again.

    def to_json(self) -> dict[str, Any]:
        content = vars(self) | {
            "mechanisms": [vars(spend).copy() for spend in self.mechanisms],
            "occasion": self.occasion and dataclasses.asdict(self.occasion),
            "sites": [site.to_json() for site in self.sites] or None,
        }
        return {key: value for key, value in content.items() if value is not None}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "PrivacyReport":
        parts = {
            "mechanisms": tuple(map(_spend, content["mechanisms"])),
            "occasion": _occasion(content["occasion"]) if "occasion" in content else None,
            "sites": tuple(map(cls.from_json, content.get("sites", ()))),
        }
        return cls(**{**content, **parts})

    @property
    def claim(self) -> "PrivacyReport":
        """Without any occasion."""
        return dataclasses.replace(self, occasion=None, sites=tuple(s.claim for s in self.sites))

    @property
    def single_spends(self) -> tuple["PrivacyReport", ...]:
        """The reports of all runs that went into this one; itself, if it combines none."""
        return tuple(one for site in self.sites for one in site.single_spends) or (self,)

    @property
    def dossier(self) -> Dossier:
        return self.occasion.dossier if self.occasion else Dossier()

    def with_dossier(self, dossier: Dossier) -> "PrivacyReport":
        """The same claim, with the fields that `dossier` sets in place of the earlier ones."""
        if (merged := self.dossier.updated(**vars(dossier))) == self.dossier:
            return self
        occasion = dataclasses.replace(self.occasion or Occasion(), dossier=merged)
        return dataclasses.replace(self, occasion=occasion)

    @property
    def change(self) -> str:
        """The change to the data that the guarantee hides."""
        verb = "replacing" if self.neighbours == "replace_one" else "adding or removing"
        return f"{verb} one {self.unit}"

    @property
    def smallest_useful_class(self) -> float:
        """The size below which a class's share of the main mechanism is mostly noise."""
        if self.sites:  # Their sums add, and so do the variances of their noise.
            return math.hypot(*(site.smallest_useful_class for site in self.sites))
        main = [s for s in self.mechanisms if s.purpose in (Purpose.EMBEDDING, Purpose.TRAINING)]
        noise = max((2 * spend.rho) ** -0.5 for spend in main)
        return SMALLEST_CLASS * NEIGHBOURS[self.neighbours] * noise

    @property
    def assumes_disjoint(self) -> bool:
        return bool(self.disjoint) or any(site.assumes_disjoint for site in self.sites)

    @property
    def condition(self) -> str:
        """What the guarantee rests on, as the end of a sentence."""
        names = ", given the class names" if self.class_names_source == "data" else ""
        sites = ", if the sites that were called disjoint share no person"
        return names + (sites if self.assumes_disjoint else "")

    def __str__(self) -> str:
        if not self.private:
            return "NOT PRIVATE: made with seeded noise"
        return (
            f"epsilon = {self.epsilon:.4g}, delta = {self.delta:g} (rho = {self.rho:.4g}) "
            f"for {self.change}{self.condition}"
        )


def same_claim(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two stored reports say the same, in whichever versions they were written."""
    try:
        return PrivacyReport.from_json(one) == PrivacyReport.from_json(other)
    except (AttributeError, KeyError, TypeError, ValueError):
        return False


def _occasion(entry: Mapping[str, Any]) -> Occasion:
    return Occasion(**{**entry, "dossier": Dossier(**entry.get("dossier", {}))})


def _spend(entry: Mapping[str, Any]) -> Spend:
    purpose = entry.get("purpose") or _PURPOSES_BEFORE_VERSION_3[entry["name"].partition("/")[0]]
    return Spend(**{**entry, "purpose": Purpose(purpose)})
