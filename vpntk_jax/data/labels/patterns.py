"""Users' regular expressions, run on file names within a limit of time."""

import math
import re
import time
from collections.abc import Sequence

import regex

from vpntk_jax.errors import InputError, listed

MAX_PATTERN = 1000  # Characters.

_MOST_REPEATS = 10_000  # `regex` unrolls counted repeats while it compiles.
# Of processor time. A sound pattern takes a few microseconds a name.
_SECONDS, _SECONDS_A_NAME = 1.0, 1e-4


def matches(names: Sequence[str], pattern: str, flag: str) -> list[str | None]:
    """The first group that took part, or the whole match if there are no groups: in the file's
    name, or in its path if `pattern` has a /."""
    compiled, found = _compiled(pattern, flag), []
    spent, start = 0.0, time.process_time()
    for done, name in enumerate(names):
        text = name if "/" in pattern else name.rpartition("/")[2]
        left = min(_SECONDS, _SECONDS + _SECONDS_A_NAME * done - spent)
        try:
            match = compiled.search(text, timeout=max(left, 1e-6))
        except (TimeoutError, MemoryError) as error:
            raise InputError(
                f"{flag} takes too long on {name}; write it without nested repeats such as (a+)+"
            ) from error
        groups = (match.groups() or [match[0]]) if match else ()
        found.append(next((group for group in groups if group is not None), None))
        spent = time.process_time() - start
    if flag == "label_pattern" and not any(found):
        raise InputError(f"{flag} matches none of the files' names: {listed(names, 3)}")
    return found


def _compiled(pattern: str, flag: str) -> "regex.Pattern[str]":
    if not isinstance(pattern, str) or len(pattern) > MAX_PATTERN:
        raise InputError(f"{flag} must be text of at most {MAX_PATTERN:,} characters")
    bare = re.sub(r"\s|#.*\n", "", pattern)  # Which (?x) allows within a count.
    counts = [(group, int(n) or 1) for group, n in re.findall(r"(\)?)\{(\d+)", bare)]
    nested = math.prod(count for group, count in counts if group)
    if nested * max((count for group, count in counts if not group), default=1) > _MOST_REPEATS:
        raise InputError(f"{flag} passes the limit of {_MOST_REPEATS:,} counted repeats")
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{flag} is no regular expression: {error}") from error
