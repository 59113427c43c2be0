"""A run's files as one zip, with their checksums, and with no trace of the machine."""

import hashlib
import pathlib
import re
import zipfile
from collections.abc import Iterator

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import inventory

_COMMENT = b"Packed by vpntk-jax. Check it with: sha256sum -c SHA256SUMS"
_ABSOLUTE_PATH = re.compile(r"(pool:|icgan:)?([A-Za-z]:)?[/\\]")


def is_archive(path: pathlib.Path) -> bool:
    """Ours, and with nothing added since."""
    try:
        with zipfile.ZipFile(path) as archive:
            last = archive.namelist()[-1:]
            return archive.comment == _COMMENT and last == [inventory.CHECKSUMS_FILE]
    except zipfile.BadZipFile:
        return False


def write_archive(folder: pathlib.Path, path: pathlib.Path) -> None:
    """The same files give the same bytes, whoever packs them, and whenever."""
    names = [name for name in inventory.take(folder).ours if name != inventory.CHECKSUMS_FILE]
    for name in filter(names.__contains__, inventory.STORED_FILES):
        if local := next(_local_paths(storage.header_of(folder / name)), None):
            raise InputError(
                f"{folder / name} names a model by its local path ({local}), as earlier versions "
                "did; share it by hand if that may be known. Samples drawn into a new folder can "
                "be packed"
            )
    lines = []
    with storage.replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.comment = _COMMENT
        for name in sorted(names):
            content = (folder / name).read_bytes()
            lines.append(f"{hashlib.sha256(content).hexdigest()}  {name}\n")
            archive.writestr(_entry(name), content)
        archive.writestr(_entry(inventory.CHECKSUMS_FILE), "".join(lines))


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # Dated 1980, and without an owner.
    entry.create_system, entry.external_attr = 3, 0o100644 << 16  # A plain Unix file.
    if name.endswith((".csv", ".html", ".json", ".md", inventory.CHECKSUMS_FILE)):
        entry.compress_type = zipfile.ZIP_DEFLATED  # Pictures and noise do not shrink.
    return entry


def _local_paths(header: object) -> Iterator[str]:
    for key, value in header.items() if isinstance(header, dict) else ():
        if key in ("name", "generator") and isinstance(value, str) and _ABSOLUTE_PATH.match(value):
            yield value
        yield from _local_paths(value)
