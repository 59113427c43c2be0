"""A data set's total budget and all that has been spent from it, in a JSON file."""

import contextlib
import dataclasses
import datetime
import json
import math
import os
import pathlib
import shlex
from collections.abc import Iterator
from typing import Any

import filelock

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, require_positive
from vpntk_jax.privacy.budget import Budget, epsilon_of, make_budget
from vpntk_jax.privacy.report import Occasion

_VERSION = 2
_ROUNDING = 1e-12  # Relative, and far inside the slack of `make_budget`.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    job: str
    out: str
    sha256: str  # Of the noised file that it paid for, so that one file is charged once.
    rho: float
    date: str | None = None  # UTC. Version 1 had none.
    note: str | None = None


@dataclasses.dataclass(frozen=True)
class Ledger:
    total: Budget
    entries: tuple[Entry, ...] = ()

    @property
    def rho_spent(self) -> float:
        return math.fsum(entry.rho for entry in self.entries)

    @property
    def rho_left(self) -> float:
        return max(self.total.rho - self.rho_spent, 0.0)

    def epsilon_of(self, rho: float) -> float:
        return epsilon_of(rho, self.total.delta) if rho > self.total.rho * _ROUNDING else 0.0

    @property
    def epsilon_left(self) -> float:
        """The most that one more run may ask for, rounded down so that it can be typed."""
        return math.floor(self.epsilon_of(self.rho_left) * 1e4 * (1 - 1e-6)) / 1e4


def create(path: storage.PathLike, total: Budget) -> None:
    with _locked(path) as file:
        if not file.exists():
            _write(file, Ledger(total))
        elif not _same(read(file).total, total):
            raise InputError(
                f"the ledger {path} exists, and its terms cannot be changed; --raise_total "
                "raises its total"
            )


def raise_total(path: storage.PathLike, epsilon: float) -> None:
    """Every earlier result keeps its own guarantee, and all together get the weaker one."""
    with _locked(path) as file:
        ledger = read(path)
        terms: dict[str, Any] = vars(ledger.total) | {"epsilon": epsilon, "rho": None}
        total = make_budget(**terms)
        if total.epsilon < ledger.total.epsilon:
            raise InputError(f"the total of {path} is {ledger.total.epsilon:g}, and can only rise")
        _write(file, Ledger(total, ledger.entries))


def read(path: storage.PathLike) -> Ledger:
    file = pathlib.Path(path)
    if not file.is_file():
        raise InputError(
            f"no such ledger: {path}; create it with `vpntk budget --ledger={path} "
            "--total_epsilon=...`"
        )
    try:
        content = json.loads(file.read_bytes())
        if content["kind"] != "ledger" or content["version"] > _VERSION:
            raise ValueError(f"a {content['kind']} of version {content['version']}")
        total = Budget(**content["total"])
        if not _same(total, make_budget(**content["total"] | {"rho": None})):
            raise ValueError("its epsilon and rho disagree")
        entries = tuple(Entry(**entry) for entry in content["spends"])
        for entry in entries:
            require_positive("rho", entry.rho)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is no ledger of this version: {error}") from error
    return Ledger(total, entries)


def require_affordable(path: storage.PathLike, budget: Budget) -> None:
    """Refuses early what `charge` would refuse after the work."""
    ledger, command = read(path), f"vpntk budget --ledger={shlex.quote(os.fspath(path))}"
    for term in ("unit", "neighbours", "delta"):
        if (fixed := getattr(ledger.total, term)) != (asked := getattr(budget, term)):
            way = f"create another ledger with --{term}={asked}"
            raise InputError(
                f"the ledger {path} is kept for {term} = {fixed}, not {asked}; repeat its terms, "
                f"or {way}{', which will not know the spends on this one' * bool(ledger.entries)}"
            )
    if (rho := ledger.rho_spent + budget.rho) > ledger.total.rho * (1 + _ROUNDING):
        needed = math.ceil(ledger.epsilon_of(rho) * (1 + 1e-6) * 1e3) / 1e3
        raise InputError(
            f"epsilon = {budget.epsilon:.4g} would overspend the ledger {path}: of its total of "
            f"{ledger.total.epsilon:.4g}, one more run may take {ledger.epsilon_left:g}. If these "
            f"persons may bear more, raise it: {command} --total_epsilon={needed:g} --raise_total"
        )


def require_writable(path: storage.PathLike) -> None:
    """Tries all that `charge` will need, and changes nothing."""
    try:
        with _locked(path) as file, file.open("rb+") as opened:
            storage.write_draft(file, 2 * opened.read())
            storage.draft_of(file).unlink()
    except OSError as error:
        raise InputError(f"the ledger {path} cannot be written: {error}") from error


def occasion(ledger: Ledger | None, budget: Budget) -> Occasion:
    """Of a spend of `budget` that is about to be charged."""
    if ledger is None:
        return Occasion(day=_today())
    total, spent = ledger.total.epsilon, ledger.epsilon_of(ledger.rho_spent + budget.rho)
    return Occasion(day=_today(), ledger_total_epsilon=total, ledger_spent_epsilon=spent)


def knows(path: storage.PathLike, sha256: str) -> bool:
    return os.path.exists(path) and any(entry.sha256 == sha256 for entry in read(path).entries)


def charge(path: storage.PathLike, budget: Budget, *, sha256: str, **about: Any) -> None:
    """Records a spend, durably and once. `about` is the entry's `job`, `out` and `note`."""
    if knows(path, sha256):  # Even if the ledger may only be read.
        return
    with _locked(path) as file:
        if not knows(path, sha256):
            require_affordable(path, budget)
            ledger, entry = read(path), Entry(sha256=sha256, rho=budget.rho, date=_today(), **about)
            _write(file, Ledger(ledger.total, (*ledger.entries, entry)))


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


def _same(one: Budget, other: Budget) -> bool:
    """ρ is computed, and its last digits depend on the machine."""
    return math.isclose(one.rho, other.rho) and one == dataclasses.replace(other, rho=one.rho)


@contextlib.contextmanager
def _locked(path: storage.PathLike) -> Iterator[pathlib.Path]:
    file = pathlib.Path(path).resolve()  # Replacing a link would leave two ledgers.
    with filelock.FileLock(file.with_name(f".{file.name}.lock")):
        yield file


def _write(file: pathlib.Path, ledger: Ledger) -> None:
    content = {
        "kind": "ledger",
        "version": _VERSION,
        "total": dataclasses.asdict(ledger.total),
        "spends": [dataclasses.asdict(entry) for entry in ledger.entries],
    }
    storage.write_bytes(file, storage.json_bytes(content), sensitive=not file.exists())
