"""From the columns of any table to labels and persons."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vpntk_jax.data.base import Label, Reading
from vpntk_jax.data.labels.classes import label_name, label_names, split_names
from vpntk_jax.data.labels.patterns import matches
from vpntk_jax.data.labels.spelling import NOT_AVAILABLE, is_missing, loose_key
from vpntk_jax.data.reading import is_multi_label
from vpntk_jax.errors import InputError, listed, require_choice

SEPARATOR = "|"

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "nan": "0", "": "0"}
_PERSON_HEADING = re.compile(
    r"(anon\w{0,8}?|deid\w{0,8}?|pseudo|study|unique|hashed)?"
    r"(patient|pat|pt|subject|subj|person|participant|case|celeb|identity|individual|donor"
    r"|volunteer|paciente|patienten)s?"
    r"(ids?|no|nr|num|number|nummer|name|key|code|uid|uuid|identifier|idx|index|hash|barcode)?"
    r"|mrn|pid|ptid|eid|usubjid|empi|nhs(no|number)|(medicalrecord|hospital)(no|number)"
    r"|anon(ymous|ymi[sz]ed)?id|pseudonym|pseudoid"
)
# In any order, as in original_patient_id and ID paciente.
_PERSON_WORDS = {"patient", "paciente", "subject", "participant", "person", "donor", "case"}
_ID_WORDS = {"id", "uid", "uuid", "identifier", "barcode", "pseudonym", "hash"}
# What belongs to one person, who may have several.
_PART_HEADING = re.compile(
    r"lesions?(id|no|number)?|(slide|wsi|specimen|exam)(id|name|no|number)"
    r"|accession(no|number)?|(study|series)(instance)?uid"
)
_UNCERTAIN = {"absent": 0, "present": 1, "skip": -1}


class Column(NamedTuple):
    flag: str  # That names it.
    headings: tuple[str, ...]
    rarer: tuple[str, ...] = ()  # Headings that count if none of the others is there.

    def places(self, header: Sequence[str]) -> list[int]:
        keys = list(map(heading_key, header))
        for headings in (self.headings, self.rarer):
            wanted = set(map(heading_key, headings))
            if found := [place for place, key in enumerate(keys) if key in wanted]:
                return found
        return []

    def place(self, header: Sequence[str], where: object) -> int:
        found = self.places(header)
        if not found:
            raise InputError(
                f"{where} has no column named {' or '.join(self.headings[:3])}; its header seems "
                f"to be {listed([cell for cell in header if cell], 20)}; name the column with "
                f"--{self.flag}"
                + ", or one for each class with --label_columns"
                * (self == USUAL_LABEL)
            )
        if len(found) > 1:
            raise InputError(
                f"{where} has several columns that could be the {self.flag} "
                f"({listed([header[place] for place in found])}); name one with --{self.flag}"
            )
        return found[0]


Cells = Mapping[Column, Sequence[str]]

USUAL_LABEL = Column(
    "label_column",
    ("label", "class", "category", "labels"),
    ("finding labels", "findings", "fine_label"),
)


def wanted_columns(reading: Reading, person_column: str | None) -> list[Column]:
    """Those of the labels, and then those of the persons and the groups."""
    one, several = reading.get("label_column"), split_names(reading.get("label_columns"))
    if several and (one or reading.get("label_separator")):
        raise InputError("--label_columns goes with neither --label_column nor --label_separator")
    if reading.get("uncertain") and not several:
        raise InputError("--uncertain applies only to --label_columns")
    columns = [Column("label_columns", (name,)) for name in several]
    columns = columns or [Column("label_column", (one,)) if one else USUAL_LABEL]
    if reading.get("unlabelled") or reading.get("label_pattern"):
        if one or several:
            raise InputError("a label column goes with neither --label_pattern nor --unlabelled")
        columns = []
    others = {"person_column": person_column, "group_column": reading.get("group_column")}
    return columns + [Column(flag, (name,)) for flag, name in others.items() if name]


def from_cells(cells: Cells, names: Sequence[str], reading: Reading) -> dict[str, Any]:
    """The `labels`, `classes`, `persons` and `groups` of a source whose rows have these `names`."""
    by_flag = {column.flag: values for column, values in cells.items()}
    fields: dict[str, Any] = {"persons": by_flag.get("person_column")}
    if "group_column" in by_flag:
        fields["groups"] = [_cell(text) or None for text in by_flag["group_column"]]
    if marks := {c.headings[0]: v for c, v in cells.items() if c.flag == "label_columns"}:
        return fields | {"labels": _from_marks(marks, names, reading), "classes": list(marks)}
    if pattern := reading.get("label_pattern"):
        return fields | {"labels": from_text(matches(names, pattern, "label_pattern"), reading)}
    if "label_column" not in by_flag and is_multi_label(reading):
        raise InputError("--multi_label needs a table with --label_columns or --label_separator")
    return fields | {"labels": from_text(by_flag.get("label_column", [None] * len(names)), reading)}


def from_text(cells: Sequence[str | None], reading: Reading) -> list[Label]:
    """One label a cell, or a list of findings. An empty list is no findings, and #N/A unknown."""
    separator = separator_of(reading)

    def label(cell: str) -> Label:
        if not separator:
            return _cell(cell) or None
        parts = {part.strip() for part in cell.split(separator)} - {""}
        if is_missing(cell) or any(is_missing(part) or part == "NA" for part in parts):
            return None
        return tuple(sorted(map(_cell, parts)))

    labels = {cell: None if cell is None else label(cell) for cell in set(cells)}
    return [labels[cell] for cell in cells]


def separator_of(reading: Reading) -> str | None:
    """What parts the labels in a cell, if an image may have several."""
    return (reading.get("label_separator") or SEPARATOR) if is_multi_label(reading) else None


def from_array(
    labels: np.ndarray | None, count: int, reading: Reading, names: np.ndarray | None = None
) -> dict[str, Any]:
    """The `labels` and `classes` of an array: one label a row, or multi-hot with `names`."""
    if labels is not None:
        try:
            labels = np.asarray(labels)
        except ValueError as error:
            raise InputError("several labels an image must be a multi-hot array") from error
    wide = labels is not None and labels.ndim == 2 and len(labels) == count and labels.shape[1] > 1
    if labels is None or not wide:
        if reading.get("uncertain"):
            raise InputError("--uncertain applies only to multi-hot labels")
        if not is_multi_label(reading):
            return {"labels": label_names(labels, count)}
        if labels is None or labels.dtype.kind not in "OSU":
            raise InputError("--multi_label needs labels of shape (examples, classes), of 0 and 1")
        return {"labels": from_text(label_names(labels, count), reading)}
    if not is_multi_label(reading):
        raise InputError(
            f"labels must be one for each of {count} rows, not shape {labels.shape}; for a "
            "multi-hot array pass --multi_label"
        )
    if labels.dtype.kind not in "buif" or not np.isin(np.nan_to_num(labels), (-1, 0, 1)).all():
        raise InputError("multi-hot labels must be 1, 0, −1 (uncertain) or NaN")
    width = labels.shape[1]
    if names is not None:  # They are in the file, so they are not known to be public.
        return {"labels": _findings(np.nan_to_num(labels), label_names(names, width), reading)}
    findings = _findings(np.nan_to_num(labels), range(width), reading)
    return {"labels": findings, "classes": [str(column) for column in range(width)]}


def as_text(value: object, reading: Reading) -> str:
    """A cell of a typed table, where a list holds several labels. A null is no empty list."""
    if value is None and is_multi_label(reading) and not reading.get("label_columns"):
        return NOT_AVAILABLE
    if isinstance(value, list):
        separator = reading.get("label_separator") or SEPARATOR
        return separator.join(as_text(part, reading) for part in value)
    return (label_name(value) or "").strip()


def named(value: Any, names: Sequence[str] | None) -> Any:
    """The value of a `ClassLabel`, or a list of them, by name. −1 stands for no label."""
    if isinstance(value, list):
        return [named(part, names) for part in value]
    if names and isinstance(value, int):
        return names[value] if 0 <= value < len(names) else None
    return value


def heading_key(cell: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", cell)).casefold()


def is_person_heading(heading: str) -> bool:
    """
    >>> [is_person_heading(h) for h in ("Patient ID", "meta/subj_no", "MRN", "patient_age")]
    [True, True, True, False]
    """
    words = _words(heading)
    worded = len(words) < 4 and _PERSON_WORDS & set(words) and _ID_WORDS & {*words[:1], *words[-1:]}
    other = {"image", "file", "study", "visit", "group", "site", "type", "class"} & set(words)
    return bool(
        _PERSON_HEADING.fullmatch("".join(words))
        or is_part_heading(heading)
        or (worded and not other)
    )


def is_part_heading(heading: str) -> bool:
    """Such as slide_id: images that share it are one person's, but others may be theirs too."""
    return bool(_PART_HEADING.fullmatch("".join(_words(heading))))


def without_absent_label(columns: Sequence[Column], header: Collection[str]) -> list[Column]:
    """For a table that nobody asked for labels: it may have none."""
    return [c for c in columns if c != USUAL_LABEL or c.places(list(header))]


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading.rpartition("/")[2])
    return re.findall(r"[^\W_]+", spaced.lower())


def _cell(text: str) -> str:
    return "" if is_missing(text) else unicodedata.normalize("NFC", text.strip())


def _from_marks(
    marks: Mapping[str, Sequence[str]], names: Sequence[str], reading: Reading
) -> list[Label]:
    table = np.zeros((len(names), len(marks)), np.int8)
    for place, (heading, cells) in enumerate(marks.items()):
        meaning = {cell: _mark(cell) for cell in set(cells)}
        if None in meaning.values():
            row = next(row for row, cell in enumerate(cells) if meaning[cell] is None)
            raise InputError(
                f"the column {heading} holds {cells[row]!r} for {names[row]}; --label_columns "
                "takes 1, 0, −1 and blank"
            )
        table[:, place] = np.array([meaning[cell] for cell in cells])
    findings = _findings(table, list(marks), reading)
    if is_multi_label(reading):
        return list(findings)
    if several := [name for name, own in zip(names, findings, strict=True) if len(own or ()) > 1]:
        raise InputError(
            f"several of --label_columns are 1 for {listed(several)}; pass --multi_label"
        )
    return [own[0] if own else None for own in findings]


def _mark(cell: str) -> int | None:
    text = loose_key(cell.replace("−", "-"))
    try:
        return {1.0: 1, 0.0: 0, -1.0: -1}[float(_WORDS.get(text, text))]
    except (KeyError, ValueError):
        return None


def _findings(marks: np.ndarray, names: Sequence[Any], reading: Reading) -> list[Any]:
    require_choice("uncertain", rule := (reading.get("uncertain") or "absent").lower(), _UNCERTAIN)
    rows = np.where(marks == -1, _UNCERTAIN[rule], marks.astype(np.int8)).tolist()
    return [
        None if -1 in row else tuple(name for name, mark in zip(names, row, strict=True) if mark)
        for row in rows
    ]
