"""The clipped-sum mechanism, which all others are uses of: one call clips, sums and adds noise."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.clipping import AnyArray, Factors, bounded, total
from vpntk_jax.privacy.report import Noised, Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.runtime import devices

_CACHED_VALUES = 2**17


class Grouped(NamedTuple):
    """A contribution that goes to groups of its own, given as labels are, in place of those."""

    factors: Factors
    groups: AnyArray


# From a batch's columns to each row's contribution to every query. Either a `RowProgram`, or
# NumPy in float64, whose rounding is harmless unless a choice, such as a group, hangs on it.
Contribute = Callable[[Columns], Mapping[str, Factors | Grouped]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Query:
    """A sum to release. All of it must be public or follow from earlier noised outputs."""

    purpose: Purpose
    share: float  # Of the whole budget's ρ, for all `count` answers together.
    shape: tuple[int, ...]  # Of one contribution.
    clip: float = 1.0
    fill: bool = False  # Whether small contributions are scaled up to the clip.
    classes: int | None = None  # One sum for each class or group, or with None, one for all.
    count: int = 1

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.shape if self.classes is None else (self.classes, *self.shape)


def noised_sums(
    account: Account,
    queries: Mapping[str, Query],
    batches: Iterable[Rows],
    contribute: Contribute,
) -> dict[str, Noised]:
    """Answers every query in one pass over the data.

    A row's contribution is clipped, and goes to each of its k groups with the factor 1/√k, which
    keeps its norm. A unit's weights add up to 1 at most, so adding or removing it moves a query's
    sums by at most the clip in L2 norm, provided that no contribution depends on another row.
    """
    return reserve_sums(account, queries)(batches, contribute)


def reserve_sums(
    account: Account, queries: Mapping[str, Query]
) -> Callable[[Iterable[Rows], Contribute], dict[str, Noised]]:
    """Pays now for `count` later calls, each of which does what `noised_sums` does."""
    mechanisms = {
        name: account.gaussian(
            name,
            q.purpose,
            share=q.share,
            clip=q.clip,
            size=math.prod(q.output_shape),
            count=q.count,
        )
        for name, q in queries.items()
    }

    def answer(batches: Iterable[Rows], contribute: Contribute) -> dict[str, Noised]:
        sums = clipped_sums(queries, batches, contribute, account.budget.unit)
        return {
            name: Noised(mechanism(sums.pop(name)), mechanism.spend.noise_stddev)
            for name, mechanism in mechanisms.items()
        }

    return answer


def clipped_sums(
    queries: Mapping[str, Query],
    batches: Iterable[Rows],
    contribute: Contribute,
    unit: str = "image",
) -> dict[str, np.ndarray]:
    """The sums before noise, which are sensitive.

    All in float64: removing one example regroups every later batch, and float32's rounding
    errors, added over those batches, would outgrow any fixed margin.
    """
    terms = tuple(dataclasses.replace(q, share=1, count=1) for q in queries.values())  # For jit.
    sums = [np.zeros(query.output_shape) for query in terms]
    units, weights = [np.zeros(0, np.int64)], [np.zeros(0)]

    def contributed(rows: Rows) -> tuple[Rows, Mapping[str, Factors | Grouped]]:
        if rows.unit != unit:
            raise RuntimeError(f"a budget for each {unit} does not fit these rows")
        return rows, contribute(rows.columns)

    for rows, given in devices.overlapped(contributed, batches):
        units.append(rows.units)
        weights.append(np.abs(np.asarray(rows.weights)))
        compiled = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(given))
        if compiled and not isinstance(contribute, RowProgram):
            raise RuntimeError("a compiled program must be a RowProgram, so that it is checked")
        parts = [given[name] for name in queries]
        parts = [p if isinstance(p, Grouped) else Grouped(p, rows.labels) for p in parts]
        if compiled and devices.sums_on_device():
            with devices.own_settings(float64=True):
                sums = _add_on_device(terms, sums, parts, rows.weights)
        else:
            for query, sum_, part in zip(terms, sums, parts, strict=True):
                _add_on_host(query, sum_, jax.tree.map(np.asarray, part), weights[-1])
    if not (np.bincount(np.concatenate(units), np.concatenate(weights)) <= 1 + 1e-9).all():
        raise RuntimeError(f"the weights of one {unit} add up to more than 1")
    return dict(zip(queries, map(np.asarray, sums), strict=True))


def _add_on_host(query: Query, sums: np.ndarray, part: Grouped, weights: np.ndarray) -> None:
    """Group by group, so that the work does not grow with their number, and within the cache."""
    shares, by_group = _shares(query, part.groups, weights), sums.reshape(-1, *query.shape)
    room = max(_CACHED_VALUES, 4 * math.prod(query.shape))
    most = max(1, room // sum(math.prod(factor.shape[1:]) for factor in part.factors))
    for group in np.flatnonzero(shares.any(axis=0)):
        members = np.flatnonzero(shares[:, group])
        for some in np.split(members, range(most, len(members), most)):
            rows = slice(some[0], some[-1] + 1) if some[-1] - some[0] < len(some) else some
            left, right = _clipped(query, Factors(*(factor[rows] for factor in part.factors)))
            weighted = Factors(left * shares[rows, group, None, None], right)
            by_group[group] += total(weighted).reshape(query.shape)


@functools.partial(jax.jit, static_argnums=0, compiler_options=devices.STRICT_COMPILER)
def _add_on_device(queries: tuple[Query, ...], sums: list, parts: list, weights: jax.Array) -> list:
    """One program for all of a pass's queries, since compiling takes longer than the sums."""

    def added(query: Query, sum_: jax.Array, part: Grouped) -> jax.Array:
        shares = _shares(query, part.groups, jnp.abs(weights))
        factors = _clipped(query, part.factors)
        return sum_ + jnp.einsum("bg,btu,btf->guf", shares, *factors).reshape(sum_.shape)

    return list(map(added, queries, sums, parts))


def _clipped(query: Query, factors: Factors) -> Factors:
    wide = Factors(*(factor.astype(np.float64) for factor in factors))
    return bounded(wide, query.clip, fill=query.fill)


def _shares(query: Query, groups: AnyArray, weights: AnyArray) -> AnyArray:
    """What each row gives to each group: a vector whose L2 norm is the row's weight, or zero."""
    if query.classes is None:
        return weights[:, None]
    member = groups > 0 if groups.ndim == 2 else groups[:, None] == np.arange(query.classes)
    count = member.sum(axis=1, keepdims=True).clip(min=1).astype(np.float64)
    return member.reshape(len(weights), query.classes) * weights[:, None] / count**0.5


def resident(batches: Iterable[Rows]) -> list[Rows]:
    """For many passes: on a GPU, the batches are uploaded once."""
    if not devices.sums_on_device():
        return list(batches)
    placed = []
    for rows in batches:
        with devices.own_settings():
            columns = devices.split_locally(rows.columns)
        with devices.own_settings(float64=True):
            placed.append(Rows(rows.unit, rows.units, devices.split_locally(rows.weights), columns))
    return placed
