"""Tells pictures, DICOM and NIfTI files apart, and makes a row of each picture or slice."""

import functools
import importlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image

from vpntk_jax.data.base import ImageSource, Indices, Reading, image_source
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.decoding import Decode
from vpntk_jax.data.formats import pictures
from vpntk_jax.data.formats.pictures import PastLimit, UnreadableImage, unreadable_on_error
from vpntk_jax.data.formats.scans import Header
from vpntk_jax.data.preparation import Preparation, preparation_of
from vpntk_jax.data.sources.trees import Tree, opened
from vpntk_jax.errors import InputError, listed
from vpntk_jax.runtime.progress import progress

TABLES = (".csv", ".tsv", ".jsonl")  # Labels often lie among their images.

_DICOM_SUFFIXES, _NIFTI_SUFFIXES = (".dcm", ".dicom", ".ima"), (".nii", ".nii.gz")
SCANS = (*_DICOM_SUFFIXES, *_NIFTI_SUFFIXES)
_DOCUMENTS = (*TABLES, ".txt", ".json", ".xml", ".md", ".html", ".pdf", ".zip", ".parquet")
_SUFFIX = re.compile(r"(\.nii)?\.[a-z][a-z0-9]*$", re.IGNORECASE)  # A UID's last part is none.


class Entry(NamedTuple):
    kind: str  # "picture", or the module that reads it.
    header: Header = Header()
    problem: str | None = None


class Catalogue(NamedTuple):
    tree: Tree
    entries: dict[str, Entry]
    notes: list[Concern]

    @property
    def has_dicom(self) -> bool:
        return any(entry.kind == "dicom" for entry in self.entries.values())


_PICTURE = Entry("picture")


def suffix_of(name: str) -> str:
    match = _SUFFIX.search(name)
    return match[0].lower() if match else ""


def reader(kind: str) -> Any:
    try:
        return importlib.import_module(f"vpntk_jax.data.formats.{kind}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"DICOM and NIfTI files need {error.name}: pip install 'vpntk-jax[medical]'"
        ) from error


def catalogue(tree: Tree, reading: Reading, tags: Sequence[str] = ()) -> Catalogue:
    """The images in `tree`, and the headers of the scans among them, with these DICOM `tags`."""
    entries, others = {}, set()
    for name in progress(tree.names, "Listing files", len(tree.names)):
        if entry := _entry(tree, name, tags, reading):
            entries[name] = entry
        elif (suffix := suffix_of(name)) in _DICOM_SUFFIXES:
            others.add("DICOM without pixels")
        elif suffix not in TABLES:
            others.add(suffix or "no extension")
    ignored = listed(sorted(others))
    if not entries:
        found = f", only other files ({ignored})" if ignored else ""
        where = tree.path / tree.names[0] if len(tree.listing or ()) == 1 else tree.path
        raise InputError(f"no images (pictures, DICOM or NIfTI) in {where}{found}")
    notes = [f"Ignoring files in {tree.path} that are not images: {ignored}"] * bool(ignored)
    if series := [name for name, entry in entries.items() if entry.header.volumes > 1]:
        notes.append(f"Reading only the first volume of each 4-D file: {listed(series, 3)}")
    return Catalogue(tree, entries, list(map(Concern, notes)))


def from_files(
    found: Catalogue, files: Sequence[str], reading: Reading, **fields: Any
) -> ImageSource:
    """`fields` are the source's, with one label and one person for each of `files`."""
    entries, preparation = [found.entries[name] for name in files], preparation_of(reading)
    counts = [entry.header.slices for entry in entries]
    places = [(at, index) for at, count in enumerate(counts) for index in range(count or 1)]
    if found.has_dicom:
        fields["patients"] = [entry.header.patient for entry in entries]
    if persons := fields.get("persons"):  # A file that adds nothing need name nobody.
        pairs = zip(persons, entries, files, strict=True)
        fields["persons"] = [own or (entry.problem and name) for own, entry, name in pairs]
    fields["files"] = files
    for column in ("labels", "persons", "patients", "files"):
        if fields.get(column) is not None:
            fields[column] = [fields[column][at] for at, _ in places]

    def fetch(rows: Indices) -> Iterator[Decode]:
        for at, own in itertools.groupby(map(places.__getitem__, rows.tolist()), lambda p: p[0]):
            decode = _opened(found.tree, files[at], entries[at], preparation)
            yield from (functools.partial(decode, index) for _, index in own)

    names = [files[at] + (f"#{index}" if counts[at] else "") for at, index in places]
    return image_source(found.tree.path, names, fetch, reading, notes=found.notes, **fields)


def tag_cells(entries: Mapping[str, Entry], files: Sequence[str], tag: str) -> list[str]:
    return [entries[name].header.tags.get(tag, "") for name in files]


def _entry(tree: Tree, name: str, tags: Sequence[str], reading: Reading) -> Entry | None:
    suffix = suffix_of(name)
    if suffix in pictures.suffixes():
        return _PICTURE
    kind = "nifti" if suffix in _NIFTI_SUFFIXES else "dicom"
    if suffix not in SCANS:
        if suffix in _DOCUMENTS or not (start := _start(tree, name)):
            return None
        # Old DICOM files have no preamble, and begin with a tag of group 2 or 8.
        if start[128:] != b"DICM" and (suffix or start[:2] not in (b"\2\0", b"\b\0")):
            return _PICTURE if not suffix and pictures.is_picture(tree.content(name)) else None
    module = reader(kind)
    try:
        with unreadable_on_error(), opened(tree.content(name)) as file:
            header = module.read_header(file, tags)
    except UnreadableImage as error:
        if isinstance(error, PastLimit) and not reading.get("skip_unreadable"):
            raise InputError(f"{name} in {tree.path} has {error}") from error
        return Entry(kind, problem=str(error))
    return header and Entry(kind, header)


def _start(tree: Tree, name: str) -> bytes:
    try:
        with opened(tree.content(name)) as file:
            return file.read(132)
    except FileNotFoundError:
        return b""


def _opened(
    tree: Tree, name: str, entry: Entry, preparation: Preparation
) -> Callable[[int, int | None], Image.Image]:
    """Does the part that must be done in order, and once for all slices."""
    try:
        if entry.problem:
            raise UnreadableImage(entry.problem)
        with unreadable_on_error():
            content = tree.content(name)
            if entry.kind == "picture":
                return lambda _, least: pictures.open_picture(content, preparation, least)
            with opened(content) as file:
                read_slice = reader(entry.kind).read_slices(file, preparation)
    except UnreadableImage as error:
        return functools.partial(_fail, str(error))

    def decode(index: int, least: int | None) -> Image.Image:
        with unreadable_on_error():
            return read_slice(index)

    return decode


def _fail(problem: str, index: int, least: int | None) -> Image.Image:
    raise UnreadableImage(problem)
