"""How useful a run's result is likely to be, judged from released values alone."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Verdict(NamedTuple):
    level: Literal["good", "doubtful", "poor"]
    headline: str  # One sentence.
    reasons: Sequence[str] = ()  # A sentence each, with the way forward where there is one.

    def __str__(self) -> str:
        return " ".join([self.headline, *self.reasons])
