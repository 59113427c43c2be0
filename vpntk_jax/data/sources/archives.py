"""zip and tar archives, read in place. Nothing is ever unpacked to disk."""

import io
import itertools
import lzma
import pathlib
import tarfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable
from typing import IO, Any

from vpntk_jax.data.formats.kinds import ARCHIVES
from vpntk_jax.data.sources.trees import Tree, is_clutter, opened
from vpntk_jax.errors import InputError

MAX_MEMBERS = 2_000_000
MAX_MEMBER_BYTES = 2**30
# An archive that unpacks to more than a member's limit may not be this many times smaller.
MAX_RATIO = 200

_MAX_PADDING = 2**22  # Of zeros that end a tar. More is the room of a download that stopped.
_GLANCE = 20  # Members of a tar, which has no index.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)


def is_archive(path: pathlib.Path) -> bool:
    return path.is_file() and path.name.lower().endswith(ARCHIVES)


def archive_tree(path: pathlib.Path) -> Tree:
    try:
        archive, members, read = _zip(path) if path.suffix.lower() == ".zip" else _tar(path)
    except _DAMAGE as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is damaged, or is not an archive: {cause}") from error
    lock = threading.Lock()

    def get(name: str) -> IO[bytes]:
        try:
            with lock:
                return io.BytesIO(read(members[name]))
        except (*_DAMAGE, KeyError, RuntimeError) as error:
            raise OSError(f"cannot unpack {name} from {path}: {error}") from error

    weakref.finalize(get, archive.close)
    # A compressed tar can only be read forwards.
    return Tree(path, get, sorted(members) if path.suffix.lower() == ".zip" else list(members))


def first_names(tree: Tree, name: str) -> list[str]:
    """Of the files in an archive within `tree`; none if it is damaged."""
    try:
        with opened(tree.content(name)) as file:
            if name.lower().endswith(".zip"):
                names = [m.filename for m in zipfile.ZipFile(file).infolist() if not m.is_dir()]
            else:
                with tarfile.open(fileobj=file) as archive:
                    names = [m.name for m in itertools.islice(archive, _GLANCE) if m.isfile()]
    except _DAMAGE:
        return []
    return [own for own in names if not is_clutter(own.rpartition("/")[2])]


def _zip(path: pathlib.Path) -> tuple[Any, dict[str, Any], Callable[[Any], bytes]]:
    archive = zipfile.ZipFile(path)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{path} is encrypted; unpack it first")
    with path.open("rb") as file:
        starts_with_member = file.read(4) == b"PK\3\4"
    if starts_with_member and all(member.header_offset for member in archive.infolist()):
        raise zipfile.BadZipFile("it is cut short, or is several archives joined")
    members = ((m.filename, m.file_size, m) for m in archive.infolist() if not m.is_dir())
    return archive, _within_limits(path, members), archive.read


def _tar(path: pathlib.Path) -> tuple[Any, dict[str, Any], Callable[[Any], bytes]]:
    archive: Any = tarfile.open(path)  # noqa: SIM115
    members = ((m.name, m.size, m) for m in archive if m.isfile() or m.islnk() or m.issym())

    def read(member: tarfile.TarInfo) -> bytes:
        if (file := archive.extractfile(member)) is None:
            raise OSError("it is a link to a folder")
        return file.read()

    by_name = _within_limits(path, members)
    # tarfile takes a missing or broken header for the end. Reading on also checks a checksum.
    archive.fileobj.seek(archive.offset)
    rest = archive.fileobj.read(_MAX_PADDING)
    if not tarfile.BLOCKSIZE <= len(rest) < _MAX_PADDING or any(rest):
        raise tarfile.ReadError(
            f"it is cut short, broken or joined to another after {len(by_name):,} files"
        )
    return archive, by_name, read


def _within_limits(path: pathlib.Path, members: Iterable[tuple[str, int, Any]]) -> dict[str, Any]:
    """By the sizes that the archive declares, before any member is unpacked."""
    by_name: dict[str, Any] = {}
    total = 0
    most = max(MAX_RATIO * path.stat().st_size, MAX_MEMBER_BYTES)
    for count, (typed, size, member) in enumerate(members, start=1):
        total += size
        if count > MAX_MEMBERS:
            raise InputError(f"{path} passes the limit of {MAX_MEMBERS:,} files")
        if size > MAX_MEMBER_BYTES:
            raise InputError(f"{typed} in {path} passes the limit of {MAX_MEMBER_BYTES:,} bytes")
        if total > most:
            raise InputError(f"{path} passes the limit of unpacking to {MAX_RATIO} times its size")
        parts = [part for part in typed.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts:
            raise InputError(f"{typed} in {path} lies outside the archive's own folder")
        if not parts or any(map(is_clutter, parts)):
            continue
        if by_name.setdefault("/".join(parts), member) is not member:
            raise InputError(f"{path} holds {typed} twice; unpack it, which keeps the later one")
    return by_name
