"""What a check has to say about the data. It goes to the terminal or a preview, never to a run."""

import logging
from collections.abc import Iterable
from typing import Literal, NamedTuple

from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import InputError

_log = logging.getLogger(__name__)


class Concern(NamedTuple):
    text: str
    # Both of the last two stop a run, but --ignore_checks gets past a grave one.
    level: Literal["warning", "grave", "fatal"] = "warning"

    def stops(self, reading: Reading) -> bool:
        return self.level == "fatal" or (self.level == "grave" and not reading.get("ignore_checks"))

    def __str__(self) -> str:
        return self.text + "; or pass --ignore_checks to go on" * (self.level == "grave")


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
