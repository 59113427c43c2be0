"""A label table as JSON objects: in an array, or one to a line."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from vpntk_jax.data.labels.labelling import Column, as_text
from vpntk_jax.data.labels.table_rows import require_size
from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import InputError, listed

_VALUE = re.compile(r"\S")


def read(
    name: str, text: str, wanted: Sequence[Column], reading: Reading
) -> tuple[list[str], dict[int, list[str]], str]:
    """The header, the rows by number, and what those numbers count."""
    values = list(_values(name, text))
    is_array = len(values) == 1 and isinstance(values[0][1], list)
    records, unit = (dict(enumerate(values[0][1], 1)), "record") if is_array else ({}, "line")
    for line, value in () if is_array else values:
        if records.setdefault(line, value) is not value:
            raise InputError(f"line {line} of {name} is not one JSON object")
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f'{unit} {number} of {name} is not one JSON object, such as {{"file": "a.png", '
                '"label": "cat"}'
            )
    if not any(records.values()):
        raise InputError(f"the label table {name} is empty")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    require_size(name, len(records), len(header))
    if not is_array and len(records) == 1 and not wanted[0].places(header):
        raise InputError(
            f"{name} is one JSON object, with the keys {listed(header, 3)}; a table is an array "
            'with an object for each image, such as [{"file": "a.png", "label": "cat"}]'
        )
    for column in wanted:
        for key in (header[place] for place in column.places(header)):
            if nested := [n for n, record in records.items() if _is_nested(record.get(key))]:
                raise InputError(
                    f"{key!r} in {unit} {nested[0]} of {name} is an object; give text or a number"
                )
        _require_one_key(name, column, header, list(records.values()))
    rows = {
        number: [as_text(record.get(key), reading) for key in header]
        for number, record in records.items()
        if record
    }
    return header, rows, unit


def _values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each with the line on which it starts."""
    decoder, line, counted, end = json.JSONDecoder(object_pairs_hook=_object), 1, 0, 0
    while start := _VALUE.search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            at = line if text[counted] == "{" and error.lineno == line + 1 else error.lineno
            raise InputError(f"line {at} of {name} is not valid JSON: {error.msg}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {line} of {name} is not one JSON object: {error}") from error
        yield line, value


def _is_nested(value: object) -> bool:
    return any(isinstance(part, dict) for part in (value if isinstance(value, list) else [value]))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if twice := [key for key, value in pairs if record[key] is not value and record[key] != value]:
        raise ValueError(f"it has two values for {twice[0]!r}")
    return record


def _require_one_key(
    name: str, column: Column, header: Sequence[str], records: Sequence[dict[str, Any]]
) -> None:
    """The header is the union of the records' keys, so one record could choose the column."""
    usual = [header[place] for place in column.places(header)]
    rivals = [header[at] for at in Column(column.flag, column.rarer).places(header)]
    keys = list(dict.fromkeys(usual + rivals))
    if len(keys) > 1 and any(record and usual[0] not in record for record in records):
        raise InputError(
            f"the records of {name} have different keys that could be the {column.flag} "
            f"({listed(keys)}); name one with --{column.flag}"
        )
