"""Noised scores on held-out sensitive images, paid from the run's own budget."""

import logging
import pathlib
from collections.abc import Callable, Collection, Sequence
from typing import Generic

import jax
import numpy as np

from vpntk_jax.boundary.examples import PrivateData, Source
from vpntk_jax.classifier import tallies
from vpntk_jax.classifier.head import decisions
from vpntk_jax.errors import InputError, listed
from vpntk_jax.files.holdout import write_holdout
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import Factors, ones
from vpntk_jax.privacy.report import Noised, Purpose, Spend
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.privacy.sums import Grouped, Query, noised_sums, reserve_sums
from vpntk_jax.runtime import devices

# Of the budget. A noised size picks the first of `SHARES` that is enough, or else the last.
SIZE_SHARE, SHARES = 0.002, (0.05, 0.1, 0.25)
_PARTS = {"holdout": 0.25, "holdout/confusion": 0.3, "holdout/ranks": 0.45}
_GROUPS_PART = 0.4  # The others pay for it in proportion.

_AUC_NOISE = 8.0  # For two even classes, in noise multipliers over the size.
_ENOUGH, _USELESS = 0.04, 0.1  # An AUC's noise.
_CHUNK_SIZE = 256

_log = logging.getLogger(__name__)


def holdout_queries(
    share: float, classes: int, multi_label: bool, groups: int = 0
) -> dict[str, Query]:
    rest = share * (1 - _GROUPS_PART * bool(groups))
    queries = {
        name: Query(purpose=Purpose.HOLDOUT, share=rest * _PARTS[name], shape=shape)
        for name, shape in tallies.shapes(classes, multi_label).items()
    }
    if groups:
        shape = tallies.group_shape(classes, multi_label)
        queries["holdout/groups"] = Query(
            purpose=Purpose.HOLDOUT, share=share - rest, shape=shape, classes=groups
        )
    return queries


def contributions(columns: Columns) -> dict[str, Factors | Grouped]:
    found = tallies.contributions(columns)
    return found | {"holdout/groups": Grouped(found["holdout/groups"], columns["groups"])}


class Holdout(Generic[Source]):
    """One look. `groups` are the subgroups that the user typed; no other name is published."""

    def __init__(self, data: PrivateData[Source], groups: Sequence[str] = ()):
        if jax.process_count() > 1:
            raise InputError("a holdout cannot be scored in a job of several hosts")
        if (data.labels < 0).all():
            raise InputError("no held-out example has one of the data's classes")
        self.data, self.groups = data, tuple(groups)
        self._members = _members(data.source.groups, self.groups, len(data.labels))
        self._answer: Callable | None = None

    def reserve(self, account: Account, paid: Collection[Spend] | None = None) -> None:
        """With `paid`, what an earlier run reserved, that same look is prepared again."""
        if self.data.unit != (unit := account.budget.unit):
            raise InputError(f"the data is protected per {unit}, but the holdout is read otherwise")
        self.data.checked()
        share = self._needed_share(account) if paid is None else _paid_share(account, paid)
        shape = len(self.data.classes.names), self.data.labels.ndim == 2, len(self.groups)
        self._answer = reserve_sums(account, holdout_queries(share, *shape))

    def score(
        self,
        folder: pathlib.Path,
        model: str,
        scorer: Callable[[Source], np.ndarray],
        thresholds: np.ndarray | None = None,
        positive: int | None = None,
    ) -> None:
        """`scorer` gives each row's probabilities from a `RowProgram`, or NaN if unreadable."""
        answer, self._answer = self._answer, None
        if answer is None:
            raise RuntimeError("the held-out images were not paid for, or have had their one look")
        with devices.above_the_boundary():
            probabilities = scorer(self.data.source)
        said = np.asarray(decisions(probabilities, thresholds, self.data.labels.ndim == 2))
        rows = self.data.rows(probabilities=probabilities, decisions=said, groups=self._members)
        batches = rows.scaled(np.isfinite(probabilities).all(axis=1)).batches(_CHUNK_SIZE)
        noised = answer(batches, contributions)
        scores = {"model": model} | tallies.scores(noised, self.data.classes.names)
        if self.groups:
            sums, stddev = noised["holdout/groups"]
            each = (tallies.group_scores(own, stddev, positive) for own in sums)
            column = self.data.source.reading.get("group_column")
            scores["groups"] = {
                "column": column,
                "scores": dict(zip(self.groups, each, strict=True)),
            }
        write_holdout(folder, scores)

    def _needed_share(self, account: Account) -> float:
        size = noised_size(account, self.data.rows(), SIZE_SHARE).value
        # Subgroups are smaller than the whole, and take a part of its share.
        noise = _AUC_NOISE * (1 + bool(self.groups)) / max(float(size), 1)
        enough = (s for s in SHARES if noise * account.noise_multiplier(s) <= _ENOUGH)
        share = next(enough, SHARES[-1])
        expected = _AUC_NOISE * account.noise_multiplier(share) / self.data.rows().weights.sum()
        if expected > _USELESS:  # By the exact size, which only the terminal learns.
            _log.warning(
                "The holdout is too small for this budget: with %.0f%% of it, noise still moves "
                "the AUC by about %.2f. It needs %.1f times the %ss. Nothing is spent if you stop "
                "now; `vpntk evaluate` gives exact scores, which are not for publishing",
                *(100 * share, min(expected, 0.5), expected / _ENOUGH, self.data.unit),
            )
        return share


def noised_size(account: Account, rows: Rows, share: float) -> Noised:
    query = Query(purpose=Purpose.HOLDOUT, share=share, shape=())
    batches = rows.batches(_CHUNK_SIZE)
    return noised_sums(account, {"holdout/size": query}, batches, _one)["holdout/size"]


def _one(columns: Columns) -> dict[str, Factors]:
    return {"holdout/size": ones(columns["labels"])}


def _paid_share(account: Account, paid: Collection[Spend]) -> float:
    rho = sum(s.rho for s in paid if s.purpose == Purpose.HOLDOUT and s.name != "holdout/size")
    return min(SHARES, key=lambda share: abs(share - rho / account.budget.rho))


def _members(found: Sequence[str | None] | None, groups: Sequence[str], count: int) -> np.ndarray:
    """Each row's place in `groups`, or −1."""
    if found is None and groups:
        raise InputError("--groups lists the values of --group_column, which is missing")
    if found is None:
        return np.full(count, -1)
    places = {name.strip().casefold(): place for place, name in enumerate(groups)}
    members = np.array([places.get((name or "").strip().casefold(), -1) for name in found])
    if len(places) < len(groups) or not groups or set(range(len(groups))) - set(members):
        raise InputError(
            "subgroups are published, so type each once with --groups=A,B. The holdout has "
            f"{listed(sorted(set(filter(None, found))), 20)}"
        )
    return members
