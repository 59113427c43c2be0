"""What a DICOM file's tags say: of the object, of the patient, and as a table's cells."""

import functools
import hashlib
import re
import unicodedata
from typing import Any

from pydicom import Dataset, Sequence, datadict
from pydicom.multival import MultiValue

from vpntk_jax.data.labels.labelling import SEPARATOR, heading_key

_IDENTIFYING = re.compile(
    r"(Patient|Subject|Person|Study|Series|Admission|Visit|Episode|Procedure|Step|Reading|Specimen"
    r"|Container|Slide)(IDs?|Identifier|Identification\w*)(Sequence)?$"
    r"|(Accession|Order)Number|Address|Tele(phone|com)|MedicalRecord|Insurance|PatientBirth"
    r"|PatientComments|Barcode"
)
# What else has pixels, by a value of ImageType, by Modality, or by words of the SOP class's name.
_KINDS = {
    "scouts": {"LOCALIZER", "LOCALISER", "SCOUT", "TOPOGRAM", "SURVIEW", "SCANOGRAM"},
    "screenshots": {"SCREENSAVE", "SCREENSHOT", "SCREENCAPTURE", "PATIENTPROTOCOL", "CTSOM5PROT"},
    "dose maps and reports": {"RTDOSE", "DOSE", "DOSEINFO", "DOSEREPORT", "DOSEMAP"},
    "segmentations": {"SEG", "SEGMENTATION"},
    "scanned documents": {"DOC"},
    "labels and overviews of slides": {"LABEL", "OVERVIEW", "THUMBNAIL"},
}
# What makers mark in the series' description alone, by Modality. A radiograph that is called a
# scout is a radiograph like any other.
_CAPTURES = _KINDS["screenshots"] | {"DOSEINFO", "DOSEREPORT"}
_DESCRIBED = {
    **dict.fromkeys(("CT", "MR", "PT"), _KINDS["scouts"] | _CAPTURES),
    **dict.fromkeys(("OT", "SC", ""), _CAPTURES),
}
_MR_SCOUT = re.compile(r"(SMART ?)?SURVEY|(PL(ANE)? )?LOC")


def keyword_of(heading: str) -> str | None:
    """The tag that a column's name stands for, as "PatientID" for "patient_id"."""
    return _keywords().get(heading_key(heading))


def identifies(keyword: str) -> bool:
    """Whether the tag holds names, dates or numbers of persons, which no class may be named by."""
    kind = datadict.dictionary_VR(keyword)
    return kind in ("PN", "UI", "DA", "DT", "TM") or bool(_IDENTIFYING.search(keyword))


def what_else(data: Dataset) -> str | None:
    """What an object is, in the plural, if it is no picture of the patient."""
    sop_class = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    name = getattr(sop_class, "name", "")
    if "Rows" not in data:
        return "DICOM objects without pixels" if name and "Image" not in name else None
    words, modality = set(map(_word, _values(data.get("ImageType")))), _word(data.get("Modality"))
    described = re.findall("[A-Z]+", str(data.get("SeriesDescription", "")).upper())
    if modality == "MR":
        words.discard("LABEL")  # It labels spins.
        words |= {"SCOUT"} if _MR_SCOUT.fullmatch(" ".join(described)) else set()
    if not (modality == "CT" and {"ORIGINAL", "AXIAL"} <= words):  # Surely a slice, if so.
        pairs = map(str.__add__, described, described[1:])
        words |= _DESCRIBED.get(modality, set()) & {*described, *pairs}
    words |= {modality, *name.upper().split()}
    return next((kind for kind, signs in _KINDS.items() if signs & words), None)


def cell(data: Dataset, keyword: str) -> str | None:
    """A tag as text, and a code by its meaning; None for bytes, or a sequence of anything else."""
    if keyword not in data:  # An enhanced file keeps it with those of all its frames.
        shared = data.get("SharedFunctionalGroupsSequence") or ()
        found = (e.value for groups in shared for e in groups.iterall() if e.keyword == keyword)
        return _text(next(found, None))
    return _text(data.get(keyword))


def patient(data: Dataset) -> str | None:
    who = (_text(data.get(tag)) for tag in ("PatientID", "PatientName", "StudyInstanceUID"))
    return next(filter(None, who), None)


def identity(data: Dataset) -> tuple[bytes | None, ...]:
    """Digests of what must agree among one patient's files. A middle name or title may differ."""
    authority = (data.get("IssuerOfPatientIDQualifiersSequence") or [{}])[0]
    family_and_given = str(data.get("PatientName") or "").partition("=")[0].split("^")[:2]
    name = re.findall(r"[^\W_]+", " ".join(family_and_given))
    told = (
        data.get("IssuerOfPatientID"),
        authority.get("UniversalEntityID"),
        "".join(sorted(map(_word, name))),
        data.get("PatientBirthDate"),
    )
    return tuple(hashlib.sha256(w.encode()).digest()[:8] if w else None for w in map(_word, told))


def group(data: Any, index: int, name: str) -> Any:
    """Where a frame's tags are: an enhanced file keeps them by frame, or for all frames."""
    frames = data.get("PerFrameFunctionalGroupsSequence") or ()
    for groups in (*frames[index : index + 1], *(data.get("SharedFunctionalGroupsSequence") or ())):
        if groups.get(name):
            return groups.get(name)[0]
    return data


def numbers(value: Any) -> list[float]:
    """Empty where a tag is absent, blank or no number."""
    try:
        return [float(part) for part in _values(value)]
    except (TypeError, ValueError):
        return []


def _values(value: Any) -> list[Any]:
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value in (None, "") else [value]


def _word(value: Any) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(value or "")))).upper()


def _text(value: Any) -> str | None:
    if isinstance(value, Dataset):
        return _text(value.CodeMeaning) if value.get("CodeMeaning") else None
    if isinstance(value, MultiValue | Sequence | list):
        parts = list(map(_text, value))
        return None if None in parts else SEPARATOR.join(map(str, parts))
    if isinstance(value, bytes):
        return None
    return "" if value is None else str(value).strip()


@functools.cache
def _keywords() -> dict[str, str]:
    return {keyword.casefold(): keyword for keyword in datadict.keyword_dict if keyword}
