"""DICOM files, through pydicom. Of a file, only its pixels and the tags asked for get past here."""

import functools
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import datadict, pixels, uid
from pydicom.multival import MultiValue

from vpntk_jax.data.formats.scans import Header, own_range, require_small_volume, windowed
from vpntk_jax.data.labels.labelling import SEPARATOR, heading_key
from vpntk_jax.data.preparation import Pair, Preparation, range_of_window

_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_IDENTIFYING = ("PatientID", "PatientIDs", "StudyID", "AccessionNumber", "Address", "Numbers")


def keyword_of(heading: str) -> str | None:
    """The tag that a column's name stands for, as "PatientID" for "patient_id"."""
    return _keywords().get(heading_key(heading))


def identifies(keyword: str) -> bool:
    """Whether the tag holds names, dates or numbers of persons, which no class may be named by."""
    kind = datadict.dictionary_VR(keyword)
    return kind in ("PN", "UI", "DA", "DT", "TM") or keyword.endswith(_IDENTIFYING)


def read_header(file: IO[bytes], tags: Sequence[str]) -> Header | None:
    """None for a report, a plan or another object that is not meant to have pixels."""
    data = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if "Rows" not in data:
        kind = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
        if not kind or "Image" in kind.name:
            raise ValueError("not a DICOM image, or cut short")
        return None
    frames = int(data.get("NumberOfFrames") or 1)
    require_small_volume(data.Columns, data.Rows, frames)
    who = (_text(data.get(tag)) for tag in ("PatientID", "PatientName", "StudyInstanceUID"))
    return Header(
        slices=frames if frames > 1 else None,
        tags={tag: _text(data.get(keyword)) for tag in tags if (keyword := keyword_of(tag))},
        patient=next(filter(None, who), None),
    )


def read_slices(file: IO[bytes], preparation: Preparation) -> Callable[[int], Image.Image]:
    data = pydicom.dcmread(file, force=True)
    if not data.file_meta.get("TransferSyntaxUID"):
        data.file_meta.TransferSyntaxUID = _SYNTAXES[data.original_encoding]  # type: ignore[index]
    return functools.partial(_frame, data, preparation)


def _frame(data: Any, preparation: Preparation, index: int) -> Image.Image:
    stored = pixels.pixel_array(data, index=index)  # Colour comes as RGB, and unused bits masked.
    stored = _upright(stored, _group(data, index, "PlaneOrientationSequence"))
    if data.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, data)[..., :3]
        return windowed(colours, (0, 255 if colours.max() < 256 else 65535))
    if stored.ndim == 3:
        return windowed(stored, (0, 2**data.BitsStored - 1))
    invert = data.PhotometricInterpretation == "MONOCHROME1"
    invert |= data.get("PresentationLUTShape") == "INVERSE"
    rescaling = _group(data, index, "PixelValueTransformationSequence")
    values = stored
    if rescaling.get("ModalityLUTSequence"):
        values = pixels.apply_modality_lut(stored, rescaling)
    elif (line := _line(rescaling)) != (1, 0):
        values = stored * line[0] + line[1]
    eight_bits = values.dtype == np.uint8 and data.BitsStored == 8
    if declared := preparation.window_range or (None if eight_bits else preparation.value_range):
        return windowed(values, declared, invert)
    if shown := _through_own_window(values, _group(data, index, "FrameVOILUTSequence")):
        return windowed(*shown, invert)
    if eight_bits:
        return windowed(values, (0, 255), invert)
    return windowed(values, own_range(values[stored != data.get("PixelPaddingValue")]), invert)


def _through_own_window(values: np.ndarray, tags: Any) -> tuple[np.ndarray, Pair] | None:
    """The file's first window, or else its table of grey levels."""
    centre, width = _first(tags.get("WindowCenter")), _first(tags.get("WindowWidth"))
    if centre is not None and width is not None and width > 0:
        function = tags.get("VOILUTFunction")
        if function == "SIGMOID":
            return np.tanh(2 * (values - centre) / width), (-1, 1)
        exact = (centre - width / 2, centre + width / 2)
        return values, exact if function == "LINEAR_EXACT" else range_of_window(centre, width)
    if tags.get("VOILUTSequence"):
        bits = tags.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.apply_voi(np.rint(values).astype(np.int64), tags), (0, 2**bits - 1)
    return None


def _upright(frame: np.ndarray, tags: Any) -> np.ndarray:
    """A section as radiologists view it: the patient's right on the left, front or head on top."""
    cosines = tags.get("ImageOrientationPatient")
    if not isinstance(cosines, MultiValue) or len(cosines) != 6:
        return frame
    across, down = np.array(cosines, float).reshape(2, 3) * (1, 1, -1)  # Left, back and feet.
    if np.abs(across).argmax() > np.abs(down).argmax():
        frame, across, down = frame.swapaxes(0, 1), down, across
    steps = [-1 if way[np.abs(way).argmax()] < 0 else 1 for way in (down, across)]
    return frame[:: steps[0], :: steps[1]]


def _group(data: Any, index: int, name: str) -> Any:
    """Where a frame's tags are: an enhanced file keeps them by frame, or for all frames."""
    own = data.get("PerFrameFunctionalGroupsSequence") or ()
    for groups in (*own[index : index + 1], *(data.get("SharedFunctionalGroupsSequence") or ())):
        if groups.get(name):
            return groups.get(name)[0]
    return data


def _line(tags: Any) -> Pair:
    return _first(tags.get("RescaleSlope")) or 1.0, _first(tags.get("RescaleIntercept")) or 0.0


def _first(value: Any) -> float | None:
    value = next(iter(value), None) if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)


def _text(value: Any) -> str:
    if isinstance(value, MultiValue):
        return SEPARATOR.join(map(_text, value))
    return "" if value is None else str(value).strip()


@functools.cache
def _keywords() -> dict[str, str]:
    return {keyword.casefold(): keyword for keyword in datadict.keyword_dict if keyword}
