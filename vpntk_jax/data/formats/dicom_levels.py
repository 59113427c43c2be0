"""From a DICOM frame's stored values to grey levels (PS3.3, C.11).

The steps are ours, and the tests hold them to highdicom's on sound files. highdicom 0.28 refuses a
table with 8 bits in each 16-bit word, applies an angiogram's table, and ignores padding.
"""

from typing import Any

import numpy as np
from PIL import Image
from pydicom import pixels, uid

from vpntk_jax.data.formats.dicom_tags import group, numbers
from vpntk_jax.data.formats.levels import remarked
from vpntk_jax.data.formats.scans import own_range, windowed
from vpntk_jax.data.preparation import Pair, Preparation, range_of_window

_AIR, _BELOW_AIR = -900, -1100  # Hounsfield units.
_OUTSIDE = (-2048, -2000)  # What scanners put around the circle that they see.
_ANGIOGRAMS = (uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage)
_FEW = 0.01  # Of a frame's pixels.
_BLACK, _WHITE = 20, 235  # Levels, of 255.
_NEARLY_ALL = 0.95
_UNREACHED = _BLACK / 255  # Of a window.
_MOST_SUV = 100  # No window on standardised uptake reaches higher.

_WRAPS = "negative CT values are marked as unsigned and wrap around; they are read as signed"
_STORED_WINDOW = (
    "the file's own window would leave it black, as it suits the values before their rescaling; "
    "it is applied to those"
)
_BLANK_WINDOW = "the file's own window leaves it {}; --window or --value_range replaces that"


def shown(stored: np.ndarray, data: Any, index: int, preparation: Preparation) -> Image.Image:
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return _through_palette(stored, data)
    if stored.ndim == 3:
        return windowed(stored, (0, 2**data.BitsStored - 1))
    rescaling = group(data, index, "PixelValueTransformationSequence")
    padding, remarks = _padding(stored, data), []
    if preparation.as_acquired and (signed := _unwrapped(stored, data, rescaling)) is not None:
        stored, remarks = signed, [_WRAPS]
    values = _rescaled(stored, data, rescaling)
    inside = values if padding is None else values[~padding]
    invert = data.PhotometricInterpretation == "MONOCHROME1"
    invert |= data.get("PresentationLUTShape") == "INVERSE"
    eight_bits = values.dtype == np.uint8 and data.BitsStored == 8
    whole = stored.dtype.kind in "iu" and all(part.is_integer() for part in _line(rescaling))
    tags = group(data, index, "FrameVOILUTSequence")
    if preparation.window:
        picture = windowed(values, _linear(*preparation.window, whole), invert)
    elif preparation.value_range and not eight_bits:
        picture = windowed(values, preparation.value_range, invert)
    elif own := _through_own_window(values, tags, whole, data):
        if preparation.as_acquired and _suits_stored_values(stored, values, tags, data):
            own, remarks = _through_own_window(stored, tags, True, data) or own, [_STORED_WINDOW]
        picture = windowed(*own, invert)
        remarks += _blank_window(picture, inside)
    else:
        picture = windowed(values, (0, 255) if eight_bits else own_range(inside), invert)
    # Some files name a value as padding that their tissue has too.
    if preparation.as_acquired and padding is not None:
        low, high = own_range(inside)
        picture.paste(0, mask=Image.fromarray(padding & ((values < low) | (values > high))))
    return remarked(picture, *remarks)


def _through_palette(stored: np.ndarray, data: Any) -> Image.Image:
    colours = pixels.apply_color_lut(stored, data)[..., :3]
    if (top := colours.max()) < 2**15 and colours.itemsize > 1:  # Dark, or narrower than declared.
        top = pixels.apply_color_lut(np.arange(2**data.BitsStored, dtype=np.uint16), data).max()
    return windowed(colours, (0, 2 ** max(int(top).bit_length(), 8) - 1))


def _padding(stored: np.ndarray, data: Any) -> np.ndarray | None:
    """Where the frame holds no image."""
    prefix = {"f": "Float", "d": "DoubleFloat"}.get(stored.dtype.char, "")
    told = (data.get(f"{prefix}PixelPadding{name}") for name in ("Value", "RangeLimit"))
    ends = [end for value in told for end in numbers(value)]
    if not ends:
        return None
    if stored.dtype.kind in "iu":  # Writers mix up US and SS.
        ends = list(np.array(ends, np.int64).astype(stored.dtype))
    padding = (stored >= min(ends)) & (stored <= max(ends))
    return padding if padding.any() else None


def _unwrapped(stored: np.ndarray, data: Any, rescaling: Any) -> np.ndarray | None:
    """A CT that has its air at the top of its range, and nothing in the middle, as signed."""
    if data.get("Modality") != "CT" or stored.dtype.kind != "u" or data.BitsStored < 12:
        return None
    (slope, intercept), span = _line(rescaling), 2 ** int(stored.max()).bit_length()
    # With such an intercept air needs no sign, and what lies at the top is metal.
    if span not in (2**12, 2**data.BitsStored) or (intercept < _AIR and span < 2**15):
        return None
    if np.mean((0.55 * span < stored) & (stored < 0.7 * span)) > _FEW:
        return None
    below = stored.astype(np.int64) - span
    negative = (below >= (_BELOW_AIR if span == 2**12 else 2 * _OUTSIDE[0])) | np.isin(
        below, _OUTSIDE
    )
    air = negative & (below * slope + intercept < _AIR)
    return np.where(negative, below, stored) if air.mean() > _FEW else None


def _rescaled(stored: np.ndarray, data: Any, tags: Any) -> np.ndarray:
    if table := _table(tags, "ModalityLUTSequence"):
        # An angiogram's table undoes the logarithm for measuring, and is not for display.
        angiogram = data.get("Modality") in ("XA", "RF") or data.get("SOPClassUID") in _ANGIOGRAMS
        if angiogram and data.get("PixelIntensityRelationship") == "LOG":
            return stored
        return _looked_up(stored, table, data)[0]
    slope, intercept = _line(tags)
    return stored if (slope, intercept) == (1, 0) else stored * slope + intercept


def _line(tags: Any) -> Pair:
    slope, intercept = (numbers(tags.get(f"Rescale{name}")) for name in ("Slope", "Intercept"))
    return (slope or [1.0])[0] or 1.0, (intercept or [0.0])[0]


def _window(tags: Any) -> Pair | None:
    centre, width = (numbers(tags.get(f"Window{name}")) for name in ("Center", "Width"))
    return (centre[0], width[0]) if centre and width and width[0] > 0 else None


def _through_own_window(
    values: np.ndarray, tags: Any, whole: bool, data: Any
) -> tuple[np.ndarray, Pair] | None:
    """The file's first window, or else its table of grey levels."""
    if window := _window(tags):
        (centre, width), function = window, tags.get("VOILUTFunction")
        if function == "SIGMOID":
            return np.tanh(2 * (values - centre) / width), (-1, 1)
        exact = (centre - width / 2, centre + width / 2)
        return values, exact if function == "LINEAR_EXACT" else _linear(centre, width, whole)
    if table := _table(tags, "VOILUTSequence"):
        looked_up, white = _looked_up(values, table, data)
        return looked_up, (0, white)
    return None


def _linear(centre: float, width: float, whole: bool) -> Pair:
    """On whole values the standard's formula holds down to a width of 1, which is a threshold."""
    low = centre - width / 2
    if whole and 1 <= width <= 2:
        return low, low + max(width - 1, 1e-3)
    return range_of_window(centre, width)


def _table(tags: Any, name: str) -> Any:
    """Anonymisers leave tables without entries."""
    return next((own for own in tags.get(name) or () if own.get("LUTData") is not None), None)


def _looked_up(values: np.ndarray, table: Any, data: Any) -> tuple[np.ndarray, int]:
    """The values through a table, and the entry that stands for white."""
    count, first, bits = (int(part) % 2**16 for part in table.LUTDescriptor)
    count, entries = count or 2**16, table.LUTData
    if isinstance(entries, bytes):
        order = ">" if data.original_encoding[1] is False else "<"
        entries = np.frombuffer(entries, f"{order}u2", len(entries) // 2)
    entries = np.atleast_1d(entries).astype("<u2")
    if bits <= 8 and len(entries) == (count + 1) // 2 < count:  # Two to a word.
        entries = entries.view(np.uint8)
    entries = entries[:count]
    if first >= 2**15 and (data.get("PixelRepresentation") == 1 or values.max() < first - 2**14):
        first -= 2**16
    places = (np.rint(np.nan_to_num(values)).astype(np.int64) - first).clip(0, len(entries) - 1)
    top = int(entries.max())
    entries = entries.astype(np.uint8) if bits == 8 and top < 256 else entries
    return entries[places], 2**bits - 1 if top.bit_length() == bits else max(top, 1)


def _suits_stored_values(stored: np.ndarray, values: np.ndarray, tags: Any, data: Any) -> bool:
    """As where a PET's slope gives SUV, and its window was left in counts."""
    # In becquerels each slice has its own slope, and one with no uptake is rightly black.
    if values is stored or not (window := _window(tags)) or data.get("Units") == "BQML":
        return False
    low, high = range_of_window(*window)
    if data.get("Units") == "GML":  # By the tags, so that a dim slice goes with the others.
        return high > _MOST_SUV
    before, after = ((float(part.max()) - low) / (high - low) for part in (stored, values))
    return after < _UNREACHED and abs(low) < _UNREACHED * high and 0.5 < before < 2


def _blank_window(picture: Image.Image, values: np.ndarray) -> list[str]:
    counts = picture.histogram()
    black, white = not any(counts[_BLACK + 1 :]), sum(counts[_WHITE:]) > _NEARLY_ALL * sum(counts)
    if not (black or white) or not values.size or values.min() == values.max():
        return []
    return [_BLANK_WINDOW.format("black" if black else "white")]
