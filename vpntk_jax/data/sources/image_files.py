"""Finds a folder's pictures and scans, and makes a row of each picture or slice."""

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image

from vpntk_jax.data.base import ImageSource, Indices, Reading, image_source, picked_columns
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.decoding import Decode
from vpntk_jax.data.formats import kinds, masks, notices, pictures
from vpntk_jax.data.formats.faults import PastLimit, UnreadableImage, unreadable_on_error
from vpntk_jax.data.formats.kinds import suffix_of
from vpntk_jax.data.formats.scans import Header
from vpntk_jax.data.labels.labelling import heading_key
from vpntk_jax.data.preparation import Preparation, preparation_of
from vpntk_jax.data.sources import archives
from vpntk_jax.data.sources.trees import Tree, opened
from vpntk_jax.errors import InputError, listed
from vpntk_jax.runtime.progress import progress

# Labels often lie among their images.
TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx")


class Entry(NamedTuple):
    kind: str  # As --format names it.
    header: Header = Header()
    problem: str | None = None


class Catalogue(NamedTuple):
    tree: Tree
    entries: dict[str, Entry]
    notes: list[Concern]
    left_out: Mapping[str, str] = {}  # Files that are no examples, and what they are instead.
    unread: Mapping[str, str] = {}  # As in `ImageSource`.

    @property
    def has_dicom(self) -> bool:
        return any(entry.kind == "dicom" for entry in self.entries.values())


_PICTURE = Entry("pictures")


def is_image(tree: Tree, name: str) -> bool:
    """By its name or first bytes, whether or not it can be read or is an example."""
    return _kind(tree, name) is not None


def reader(kind: str) -> Any:
    try:
        return importlib.import_module(f"vpntk_jax.data.formats.{kind}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"DICOM and NIfTI files need {error.name}; in a clone, run pip install '.[medical]'"
        ) from error


def catalogue(tree: Tree, reading: Reading, tags: Sequence[str] = ()) -> Catalogue:
    """The images in `tree`, and the headers of the scans among them, with these DICOM `tags`."""
    entries, left_out, foreign, rest = {}, {}, [], []
    wanted, preparation = reading.get("format"), preparation_of(reading)
    for name in progress(tree.names, "Listing files", len(tree.names)):
        if (kind := _kind(tree, name)) is None:
            rest.append(name)
        elif (mask := masks.by_path(name)) == "yes":
            left_out[name] = "masks"
        elif wanted and wanted != (kind if kind != kinds.FOREIGN else "pictures"):
            left_out[name] = f"files of another --format than {wanted}"
        elif kind == kinds.FOREIGN:
            foreign.append(name)
        elif (entry := _entry(tree, name, kind, tags, preparation, reading)).header.left_out:
            left_out[name] = str(entry.header.left_out)
        elif mask == "maybe" and _shows_a_mask(tree, name, entry):
            left_out[name] = "masks"
        else:
            entries[name] = entry
    others = {suffix_of(name) or "no extension" for name in rest} - set(TABLES)
    if not entries:
        only = sorted({*others, *left_out.values(), *map(suffix_of, foreign)} - {""})
        found = f", only other files ({listed(only)})" if only else ""
        where = tree.path / tree.names[0] if len(tree.listing or ()) == 1 else tree.path
        advice = "; convert them to PNG, TIFF or NIfTI" * bool(foreign)
        advice += "; unpack the archives" * any(n.lower().endswith(kinds.ARCHIVES) for n in rest)
        raise InputError(f"no images (pictures, DICOM or NIfTI) in {where}{found}{advice}")
    notices.refuse_twins({name: entry.kind for name, entry in entries.items()})
    ignoring = f"Ignoring files in {tree.path} that are not images: {listed(sorted(others))}"
    members = functools.partial(archives.first_names, tree)
    notes = [
        *[Concern(ignoring)] * bool(others),
        *notices.on_left_out(left_out, entries),
        *notices.on_foreign(foreign, entries, bool(reading.get("labels"))),
        *notices.on_archives(() if reading.get("labels") else rest, entries, members),
    ]
    if any(heading_key(tag) == "patientid" for tag in tags):
        notes += notices.on_shared_identifiers({n: e.header for n, e in entries.items()})
    return Catalogue(tree, entries, notes, left_out, notices.unread_names(left_out, rest))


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
    fields |= {"files": files, "unread": found.unread}
    fields |= picked_columns(fields, [at for at, _ in places])
    headers = {name: entry.header for name, entry in zip(files, entries, strict=True)}
    notes = [*found.notes, *notices.on_headers(headers, preparation.as_acquired)]

    def fetch(rows: Indices) -> Iterator[Decode]:
        for at, own in itertools.groupby(map(places.__getitem__, rows.tolist()), lambda p: p[0]):
            decode = _opened(found.tree, files[at], entries[at], preparation)
            yield from (functools.partial(decode, index) for _, index in own)

    names = [files[at] + (f"#{index}" if counts[at] else "") for at, index in places]
    return image_source(found.tree.path, names, fetch, reading, notes=notes, **fields)


def tag_cells(entries: Mapping[str, Entry], files: Sequence[str], tag: str) -> list[str]:
    """Other files have no tags, and would all be dropped for the sake of one DICOM file."""
    if others := [n for n in files if entries[n].kind != "dicom" and not entries[n].problem]:
        raise InputError(
            f"{tag} is a DICOM tag, but not all files are DICOM ({listed(others, 3)}); "
            f"choose with --format=dicom or --format={entries[others[0]].kind}"
        )
    cells = [entries[name].header.tags.get(tag, "") for name in files]
    if None in cells:
        raise InputError(f"the DICOM tag {tag} holds neither text nor codes with a meaning")
    return list(map(str, cells))


def _kind(tree: Tree, name: str) -> str | None:
    def start() -> bytes:
        try:
            with opened(tree.content(name)) as file:
                return file.read(kinds.START_BYTES)
        except FileNotFoundError:
            return b""

    return kinds.kind_of(name, start, lambda: pictures.is_picture(tree.content(name)))


def _entry(
    tree: Tree,
    name: str,
    kind: str,
    tags: Sequence[str],
    preparation: Preparation,
    reading: Reading,
) -> Entry:
    if kind == "pictures":
        return _PICTURE
    module = reader(kind)
    try:
        with unreadable_on_error(), opened(tree.content(name)) as file:
            return Entry(kind, module.read_header(file, tags, preparation))
    except UnreadableImage as error:
        if isinstance(error, PastLimit) and not reading.get("skip_unreadable"):
            raise InputError(f"{name} in {tree.path} has {error}") from error
        return Entry(kind, problem=str(error))


def _shows_a_mask(tree: Tree, name: str, entry: Entry) -> bool:
    """Without the user's window, which could flatten a real image."""
    count = entry.header.slices or 1
    decode = _opened(tree, name, entry, Preparation(as_acquired=True))
    try:
        return all(masks.by_pixels(decode(at, None)) for at in range(0, count, -(-count // 8)))
    except UnreadableImage:
        return False


def _opened(
    tree: Tree, name: str, entry: Entry, preparation: Preparation
) -> Callable[[int, int | None], Image.Image]:
    """Does the part that must be done in order, and once for all slices."""
    try:
        if entry.problem:
            raise UnreadableImage(entry.problem)
        with unreadable_on_error():
            content = tree.content(name)
            if entry.kind == "pictures":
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
