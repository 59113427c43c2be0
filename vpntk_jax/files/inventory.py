"""What a run's folder holds. A file is ours by its content as well as its name; no link is."""

import contextlib
import hashlib
import json
import os
import pathlib
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, listed
from vpntk_jax.files import outputs, sample_table
from vpntk_jax.files.holdout import HOLDOUT_FILE, read_holdout
from vpntk_jax.files.outputs import PRIVACY_FILE
from vpntk_jax.files.sample_table import IMAGES_FOLDER, LABELS_FILE, METADATA_FILE
from vpntk_jax.files.synthetic_features import FEATURES_FILE, read_origin
from vpntk_jax.privacy.report import same_claim

STORED_FILES = ("release.safetensors", "prompts.safetensors", "classifier.safetensors")
REPORT_FILE, CARD_FILE, GRID_FILE, LOCK_FILE = "report.html", "README.md", "grid.png", ".lock"
SIGNED_FILES = (*STORED_FILES, LABELS_FILE, FEATURES_FILE)  # The dossier gives their checksums.
CARD_MARK = "<!-- Written by vpntk-jax"
CHECKSUMS_FILE = "SHA256SUMS"  # Comes out of an archive that `pack` wrote.

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_DRAFT = re.compile(r"(?:\.partial\.|\.old\.)+(.+)")
_CHECKPOINT = re.compile(r"(\w+_)?checkpoint\.safetensors")
_SAMPLE = re.compile(rf"{IMAGES_FOLDER}/[^/]+/synthetic_\d+\.png")
_SIGNED = re.compile(r"<th>([\w.]+)<td><code>([0-9a-f]{64})</code>")
_METADATA = f"{IMAGES_FOLDER}/{METADATA_FILE}"
_ONNX_START, _ONNX_CLAIM = b"\x12\x09vpntk-jax", b"\x0a\x07privacy\x12"  # As protobuf has them.
_ONNX_END = 1 << 23  # The bytes in which its metadata is looked for.
_PAID = (STORED_FILES[0], STORED_FILES[2], HOLDOUT_FILE)  # Their drafts cannot be made again.

Kind = Literal["ours", "checkpoints", "drafts", "litter", "foreign"]


class Inventory(NamedTuple):
    """Paths from the folder, with / between their parts."""

    ours: list[str]
    checkpoints: list[str]  # Of a fit. They follow from the release, but are no result.
    drafts: list[str]  # Of a run that goes on, or was stopped. Their content cannot be checked.
    # File browsers write it unasked, so it stops nothing. But it can hold the names or thumbnails
    # of files that were once here, so it is never packed.
    litter: list[str]
    foreign: list[str]


def take(folder: pathlib.Path) -> Inventory:
    found = Inventory([], [], [], [], [])
    is_run = any((folder / name).exists() for name in (PRIVACY_FILE, *STORED_FILES))
    for path in _entries(folder) if folder.is_dir() else ():
        if path.name == IMAGES_FOLDER and is_run and path.is_dir() and not path.is_symlink():
            for name, kind in _samples(path):
                getattr(found, kind).append(name)
            continue
        with contextlib.suppress(FileNotFoundError):  # A run that holds the lock moved it.
            getattr(found, _kind(path, is_run)).append(path.name)
    return found


def require_only_ours(folder: pathlib.Path) -> None:
    if foreign := take(folder).foreign:
        raise InputError(
            f"{folder} holds {listed(foreign, 5)}: not written by this run, or damaged since. All "
            "of a run's folder is published, so move that away or choose another --out"
        )


def has_samples(folder: pathlib.Path) -> bool:
    return any((folder / name).exists() for name in (IMAGES_FOLDER, LABELS_FILE, FEATURES_FILE))


def remove_stale(folder: pathlib.Path) -> None:
    """Before writing, under the lock: an archive's checksums, and drafts that are free to redo."""
    (folder / CHECKSUMS_FILE).unlink(missing_ok=True)
    for path in _entries(folder):
        if (name := _drafted(path)) and name not in _PAID:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def read_checksums(path: pathlib.Path) -> dict[str, str]:
    """By file, from lines as `sha256sum` writes them."""
    lines = path.read_bytes().decode().removesuffix("\n").split("\n")
    return {name: digest for digest, name in (line.split("  ", 1) for line in lines)}


def read_signed(page: pathlib.Path) -> dict[str, str]:
    """By file, the checksums above a dossier's signatures. Earlier versions gave none."""
    return dict(_SIGNED.findall(page.read_bytes().decode(errors="replace")))


def checksum(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_a_runs_name(name: str) -> bool:
    known = name in (*_OURS, _METADATA)
    return known or bool(_SAMPLE.fullmatch(name) or re.fullmatch(r"(?i)[^/]+\.onnx", name))


def _entries(folder: pathlib.Path) -> list[pathlib.Path]:
    return sorted(folder.iterdir(), key=lambda path: path.name)


def _is_litter(path: pathlib.Path) -> bool:
    if path.is_symlink():
        return False
    if path.name == LOCK_FILE:  # Ours, which a kill leaves. It holds at most a process's number.
        return path.stat().st_size < 100 and path.is_file()
    if path.name == "lost+found":  # Of a disk that is mounted here. Only root may look inside.
        return path.is_dir() and not (os.access(path, os.R_OK) and any(path.iterdir()))
    if path.name.startswith("._"):  # Where macOS keeps a file's attributes on other disks.
        return path.is_file() and outputs.starts_with(b"\x00\x05\x16\x07")(path)
    return path.name in _LITTER and path.is_file()


def _drafted(path: pathlib.Path) -> str | None:
    """The name of the run's file that `path` is a draft of."""
    name = (match := _DRAFT.fullmatch(path.name)) and match[1]
    known = name and (name in (*_OURS, IMAGES_FOLDER) or _CHECKPOINT.fullmatch(name))
    return name if (known or (name or "").endswith(".onnx")) and not path.is_symlink() else None


def _kind(path: pathlib.Path, is_run: bool) -> Kind:
    if _drafted(path):
        return "drafts"
    if _is_litter(path):
        return "litter"
    path.lstat()  # Raises if it is gone.
    if path.is_symlink() or not path.is_file():
        return "foreign"
    if _CHECKPOINT.fullmatch(path.name):  # Even a cut one, which the fit starts again from nothing.
        return "checkpoints" if outputs.mentions(b'"vpntk"')(path) else "foreign"
    is_own = _is_export if path.suffix.lower() == ".onnx" else _OURS.get(path.name)
    try:
        return "ours" if is_run and is_own and is_own(path) else "foreign"
    except (InputError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        return "foreign"


def _samples(images: pathlib.Path) -> Iterator[tuple[str, Kind]]:
    """A sample has our stamp, and is in the table if there is one: another run's are not."""
    try:
        table = sample_table.read_sample_table(images.parent)
    except InputError:
        table = None

    def kind(path: pathlib.Path, name: str) -> Kind:
        expected = _SAMPLE.fullmatch(name) and (table is None or name in table.labels)
        is_own = _is_stamped if expected else _is_metadata if name == _METADATA else None
        if is_own and not path.is_symlink() and path.is_file() and is_own(path):
            return "ours"
        return "litter" if _is_litter(path) else "foreign"

    classes = {name.rpartition("/")[0] for name in table.labels} if table else set()
    for path in _entries(images):
        name = f"{IMAGES_FOLDER}/{path.name}"
        if path.is_symlink() or not path.is_dir():
            yield name, kind(path, name)
        elif files := [(f"{name}/{file.name}", file) for file in _entries(path)]:
            yield from ((inner, kind(file, inner)) for inner, file in files)
        elif name not in classes:  # Even an empty folder's name can be a patient's.
            yield name, "foreign"


def _is_claim(path: pathlib.Path) -> bool:
    content = json.loads(path.read_bytes())
    return same_claim(content, content)


def _is_stored(path: pathlib.Path) -> bool:
    return storage.header_of(path).get("kind") == path.stem


def _is_report(path: pathlib.Path) -> bool:
    """The sensitive pages, of a preview or of scores, have no such heading."""
    return outputs.is_page(path) and b"<h2>The guarantee</h2>" in path.read_bytes()


def _is_table(path: pathlib.Path) -> bool:
    table = sample_table.read_sample_table(path.parent)
    return table is not None and all(map(_SAMPLE.fullmatch, table.labels))


def _is_features(path: pathlib.Path) -> bool:
    """Those of real images have another origin, and more arrays."""
    with zipfile.ZipFile(path) as archive:
        names = {name.removesuffix(".npy") for name in archive.namelist()}
    return names == {"features", "labels", "origin"} and read_origin(path) is not None


def _is_stamped(path: pathlib.Path) -> bool:
    with path.open("rb") as file:
        start = file.read(512)
    return start.startswith(b"\x89PNG") and b"by vpntk-jax" in start


def _is_export(path: pathlib.Path) -> bool:
    """An ONNX model of ours, with this folder's claim in its metadata."""
    with path.open("rb") as file:
        if _ONNX_START not in file.read(32):
            return False
        file.seek(max(path.stat().st_size - _ONNX_END, 0))
        _, key, rest = file.read().rpartition(_ONNX_CLAIM)
    text = rest[rest.find(b'{"') :].decode(errors="replace")
    claim: Mapping[str, Any] = json.JSONDecoder().raw_decode(text)[0] if key else {}
    return same_claim(claim, storage.header_of(path.with_name(STORED_FILES[2]))["privacy"])


_is_metadata = outputs.csv_with(
    lambda header: header[0] == "file_name",
    lambda row: (
        _SAMPLE.fullmatch(f"{IMAGES_FOLDER}/{row.pop('file_name')}")
        and set(row.values()) <= {"0", "1"}
    ),
)
_OURS: dict[str, outputs.Recogniser] = {
    PRIVACY_FILE: _is_claim,
    **dict.fromkeys(STORED_FILES, _is_stored),
    REPORT_FILE: _is_report,
    HOLDOUT_FILE: lambda path: read_holdout(path.parent) is not None,
    CARD_FILE: outputs.mentions(CARD_MARK.encode()),
    LABELS_FILE: _is_table,
    GRID_FILE: _is_stamped,
    FEATURES_FILE: _is_features,
    CHECKSUMS_FILE: lambda path: all(map(_is_a_runs_name, read_checksums(path))),
}
