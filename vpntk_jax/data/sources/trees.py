"""Named files, in a folder or in an archive."""

import dataclasses
import functools
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import IO

from vpntk_jax.data.labels.spreadsheets import MAX_BYTES
from vpntk_jax.data.labels.table_rows import too_large
from vpntk_jax.errors import InputError

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "dicomdir"}


@dataclasses.dataclass(frozen=True)
class Tree:
    path: pathlib.Path  # Within an archive, the archive's own path and then the folder's.
    get: Callable[[str], pathlib.Path | IO[bytes]]  # Takes a name, after `prefix`.
    listing: list[str] | None = None  # In the order that reads fastest; None to walk `path`.
    prefix: str = ""

    @functools.cached_property
    def names(self) -> list[str]:
        """Paths with slashes, without hidden files and other clutter."""
        return sorted(_walk(str(self.path), "", set())) if self.listing is None else self.listing

    @property
    def children(self) -> dict[str, bool]:
        """What lies at the top, and whether each is a folder."""
        if self.listing is None:
            return {p.name: p.is_dir() for p in self.path.iterdir() if not is_clutter(p.name)}
        return {name.partition("/")[0]: "/" in name for name in self.listing}

    @property
    def folders(self) -> list[str]:
        return sorted(name for name, is_folder in self.children.items() if is_folder)

    def content(self, name: str) -> pathlib.Path | IO[bytes]:
        return self.get(self.prefix + name)

    def read(self, name: str) -> bytes:
        """A table or list. Its size is checked before memory is taken for it."""
        with opened(self.content(name)) as file:
            if file.seek(0, os.SEEK_END) > MAX_BYTES:
                raise too_large(str(self.path / name), f"{MAX_BYTES >> 20} MiB")
            file.seek(0)
            return file.read()

    def below(self, folder: str) -> "Tree":
        start = f"{folder}/"
        inner = self.listing and [
            n.removeprefix(start) for n in self.listing if n.startswith(start)
        ]
        return Tree(self.path / folder, self.get, inner, self.prefix + start)


def folder_tree(root: pathlib.Path, listing: list[str] | None = None) -> Tree:
    return Tree(root, root.joinpath, listing)


def opened(content: pathlib.Path | IO[bytes]) -> IO[bytes]:
    return content.open("rb") if isinstance(content, pathlib.Path) else content


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _walk(folder: str, prefix: str, seen: set[str]) -> Iterator[str]:
    # An image that is counted twice is protected half as well.
    if (real := os.path.realpath(folder)) in seen:
        raise InputError(f"a link leads to {real} a second time, which would repeat its images")
    seen.add(real)
    for entry in list(os.scandir(folder)):
        if is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", seen)
        elif entry.is_file() or not os.path.exists(entry):  # A broken link is unreadable.
            yield prefix + entry.name
