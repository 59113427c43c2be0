"""The error that a user can act on, and the checks that raise it."""

import math
import numbers
from collections.abc import Collection


class InputError(ValueError):
    """A file, flag or argument cannot be used. The message is one line that names the cause."""


def require_positive(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and value > 0):
        raise InputError(f"{name} must be a finite number above 0, not {value}")


def require_integer(name: str, value: int, lowest: int, highest: int) -> None:
    if not (isinstance(value, numbers.Integral) and lowest <= value <= highest):
        raise InputError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value}")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def require_seed(seed: int) -> None:
    require_integer("seed", seed, 0, 2**32 - 1)


def listed(names: Collection[str], most: int = 8) -> str:
    """The first few of `names`, to keep a message on one line."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more
