"""How images become pixels. It comes from flags alone, so releases and models may store it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from vpntk_jax.errors import InputError, require_choice

Pair = tuple[float, float]

FRAMINGS = {
    "crop": "cropped to the central square",
    "pad": "padded to a square with black",
    "stretch": "stretched to a square",
}
# Centre and width, in Hounsfield units.
WINDOWS = {
    "abdomen": (40, 400),
    "bone": (400, 1800),
    "brain": (40, 80),
    "liver": (30, 150),
    "lung": (-600, 1500),
    "mediastinum": (50, 350),
    "soft_tissue": (40, 400),
}


@dataclasses.dataclass(frozen=True)
class Preparation:
    """The defaults are those of a stored file that names no preparation."""

    framing: str = "crop"
    window: Pair | None = None  # Centre and width.
    value_range: Pair | None = None
    draft: bool = False  # Whether a large picture may be shrunk while it is decoded.
    # Whether scans keep the plane, shape and side that their headers tell, with their known
    # faults mended, and stacks their channels. A model that learnt without must go on without.
    as_acquired: bool = False

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Preparation":
        stored = stored or {}
        return cls(
            _framing(stored.get("framing")) or "crop",
            _window(stored.get("window")),
            _value_range(stored.get("value_range")),
            bool(stored.get("draft")),
            bool(stored.get("as_acquired")),
        )

    @property
    def window_range(self) -> Pair | None:
        return self.window and range_of_window(*self.window)

    def __str__(self) -> str:
        steps = [f"Turned upright, {FRAMINGS[self.framing]} and resized"]
        if self.window:
            steps.append("window of centre {:g} and width {:g}".format(*self.window))
        if self.value_range:
            steps.append("values from {:g} (black) to {:g} (white)".format(*self.value_range))
        return "; ".join(steps)


def preparation_of(reading: Mapping[str, Any]) -> Preparation:
    """The flags, over the stored preparation that `reading` may hold.

    New files may keep their values in another range, so that flag overrules a stored one.
    """
    stored = reading.get("preparation")
    framing, window = _framing(reading.get("framing")), _window(reading.get("window"))
    for name, given in (("framing", framing), ("window", window)):
        if given and (kept := stored and getattr(stored, name)) and given != kept:
            raise InputError(
                f"the model's images were prepared with the {name} {kept}, not {given}; "
                f"leave out --{name}"
            )
    stored = stored or Preparation(draft=True, as_acquired=True)
    return Preparation(
        framing or stored.framing,
        window or stored.window,
        _value_range(reading.get("value_range")) or stored.value_range,
        stored.draft,
        stored.as_acquired,
    )


def range_of_window(centre: float, width: float) -> Pair:
    """DICOM's linear window (PS3.3, C.11.2.1.2), or its exact one where values are not whole."""
    return centre - width / 2, centre + width / 2 - (width > 2)


def _framing(framing: str | None) -> str | None:
    if framing is None:
        return None
    require_choice("framing", name := str(framing).strip().lower(), FRAMINGS)
    return name


def _window(window: Any) -> Pair | None:
    if window is None:
        return None
    name = str(window).strip().lower().replace("-", "_").replace(" ", "_")
    pair = _pair(WINDOWS.get(name, window))
    if pair is None or pair[1] <= 0:
        raise InputError(
            f"window must be CENTRE,WIDTH with a WIDTH above 0, or one of {', '.join(WINDOWS)}, "
            f"not {window!r}"
        )
    return pair


def _value_range(declared: Any) -> Pair | None:
    if declared is None:
        return None
    pair = _pair(declared)
    if pair is None or pair[0] >= pair[1]:
        raise InputError(f"value_range must be LOW,HIGH with LOW below HIGH, not {declared}")
    return pair


def _pair(value: Any) -> Pair | None:
    try:
        first, second = map(float, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return None
    return (first, second) if math.isfinite(second - first) else None
