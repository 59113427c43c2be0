"""What a check has to say about the data. It goes to the terminal or a preview, never to a run."""

import logging
from collections.abc import Iterable
from typing import Literal, NamedTuple

from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import InputError

# Real exports have a few broken files and blank cells. A larger loss is a misreading.
MOST_LOST = 0.03

_log = logging.getLogger(__name__)


class Concern(NamedTuple):
    text: str
    # Both of the last two stop a run, but --ignore_checks gets past a grave one.
    level: Literal["warning", "grave", "fatal"] = "warning"
    lost: int = 0  # Examples left out by accident. Small losses add up before a spend.

    def stops(self, reading: Reading) -> bool:
        return self.level == "fatal" or (self.level == "grave" and not reading.get("ignore_checks"))

    def __str__(self) -> str:
        return self.text + "; or pass --ignore_checks to go on" * (self.level == "grave")


def loss(lost: int, total: int, cause: str, remedy: str) -> Concern:
    """Leaving out `lost` of `total` examples: a stop if that passes `MOST_LOST`, else a warning.

    >>> loss(1, 100, "have no label", "label them").text
    'Leaving out 1 of 100 examples, which have no label'
    >>> loss(50, 100, "have no label", "label them").text
    '50 of 100 examples (50%) would be left out, since they have no label; label them'
    """
    counted = f"{lost:,} of {total:,} examples"
    if lost <= MOST_LOST * total:
        return Concern(f"Leaving out {counted}, which {cause}", lost=lost)
    text = f"{counted} ({lost / total:.0%}) would be left out, since they {cause}; {remedy}"
    return Concern(text, "grave", lost)


def settle(concerns: Iterable[Concern], reading: Reading, said: set[str]) -> None:
    """Raises the first concern that stops a run, or else logs those not yet `said`."""
    concerns = list(concerns)
    for concern in concerns:
        if concern.stops(reading):
            raise InputError(str(concern))
    for concern in concerns:
        if concern.text not in said:
            said.add(concern.text)
            _log.warning("%s", concern.text)
