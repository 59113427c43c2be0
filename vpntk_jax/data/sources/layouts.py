"""Where the data lies in a tree. Where one file more could change that, the run stops."""

import contextlib
import functools
import re
from collections.abc import Callable

from vpntk_jax.data.formats import kinds
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources import image_files, own_tables
from vpntk_jax.data.sources.splits import find_split, split_kind
from vpntk_jax.data.sources.trees import Tree
from vpntk_jax.errors import InputError, listed

_COMPANY = (*kinds.COMPANY, ".mp4")  # A data set may have a trailer too.


def images_in(tree: Tree) -> list[str]:
    return [name for name in tree.names if _is_image(tree, name)]


def unwrapped(tree: Tree, may_unwrap: Callable[[Tree, str], bool]) -> Tree:
    """An archive of a folder stands for that folder."""
    while wrapper := _wrapper(tree, functools.partial(may_unwrap, tree)):
        tree = tree.below(wrapper)
    return tree


def split_tree(tree: Tree, split: str) -> Tree:
    folder = find_split(split, tree.folders, tree.path)
    tree = tree.below(folder)
    unpacked_into_itself = folder in tree.folders and _wrapper(tree, folder.__eq__)
    return tree.below(folder) if unpacked_into_itself else tree


def parquet_shards(tree: Tree, reading: Reading) -> list[str]:
    """The parquet files to read, or none if the images are files of their own."""
    if (chosen := reading.get("format")) not in (None, "parquet"):
        return []
    names = _names_by_folder(tree) if reading.get("split") else tree.names
    found = [name for name in names if name.lower().endswith(".parquet")]
    if chosen and not found:
        raise InputError(f"no parquet files in {tree.path}")
    if not found:
        return []
    from vpntk_jax.data.sources import parquet  # pyarrow is slow to import.

    shards = [name for name in found if parquet.holds_images(tree, name)]
    card = tree.read("README.md").decode(errors="replace") if "README.md" in names else ""
    loose = [] if chosen else [name for name in names if _is_image(tree, name)]
    if not shards:
        return [] if loose else found
    shown = set(re.split(r"""[\s/()"'<>=?]+""", card))  # A data card may show a few pictures.
    if others := [name for name in loose if name.rpartition("/")[2] not in shown]:
        raise InputError(
            f"{tree.path} holds images both in parquet files and as files of their own "
            f"({listed(others, 3)}); choose with --format=parquet, or with --format=pictures, "
            "dicom or nifti"
        )
    # A split's file that holds no images is a fault to report, not company.
    return sorted({*shards, *(name for name in found if split_kind(name.rpartition("/")[2]))})


def _wrapper(tree: Tree, may_wrap: Callable[[str], bool]) -> str | None:
    """The folder that holds all the images, if one does."""
    by_top: dict[str, list[str]] = {}  # Two images of each; "" for those that lie at the top.
    for name in tree.names:
        top = name.partition("/")[0] if "/" in name else ""
        if len(by_top.get(top, ())) < 2 and _is_image(tree, name):
            by_top.setdefault(top, []).append(name)
            if len(by_top) > 2:
                return None
    for folder in filter(may_wrap, filter(None, by_top)):
        if len(by_top) == 1:
            return folder
        inner, (other,) = tree.below(folder), by_top.keys() - {folder}
        if not inner.folders and set(own_tables.NAMES).isdisjoint(inner.children):
            continue  # Unwrapped, it would have no labels.
        misplaced = other.casefold() in ("", *map(str.casefold, inner.folders))
        if misplaced or len(by_top[other]) == 1:
            raise InputError(
                f"it is unclear whether {folder}/ in {tree.path} is a class or holds all classes, "
                f"since {by_top[other][0]} lies beside it; give as --data, unpacked, the folder "
                "that holds the classes" + f", or pass --split={folder}/" * (not tree.prefix)
            )
    return None


def _names_by_folder(tree: Tree) -> list[str]:
    """What lies beside a split may be a link to it, or may be closed to the user."""
    names = [name for name, is_folder in tree.children.items() if not is_folder]
    for folder in tree.folders:
        with contextlib.suppress(InputError, PermissionError):
            names += [f"{folder}/{name}" for name in tree.below(folder).names]
    return sorted(names)


def _is_image(tree: Tree, name: str) -> bool:
    return not name.lower().endswith(_COMPANY) and image_files.is_image(tree, name)
