"""CelebA (Liu et al., 2015) as it is distributed: img_align_celeba/ beside its lists."""

import dataclasses
import pathlib
import re
from collections.abc import Mapping

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.folders import from_files, image_names
from vpntk_jax.errors import InputError, listed, require_choice

TASKS = {"gender": ("female", "male"), "hair": ("black", "blond", "brown")}

_IMAGES = "img_align_celeba"
_NEEDED = ("male", "black_hair", "blond_hair", "brown_hair")
# The authors' own partition, by image number.
_SPLITS = {
    "train": range(1, 162_771),
    "validation": range(162_771, 182_638),
    "test": range(182_638, 202_600),
    "all": range(1, 202_600),
}


def is_celeba(root: pathlib.Path) -> bool:
    return (root / _IMAGES).is_dir()


def from_celeba(
    root: pathlib.Path,
    *,
    task: str | None,
    split: str,
    person_column: str | None,
    skip_unreadable: bool,
) -> ImageSource:
    """The images that are there, of the split, to which the task gives a class."""
    if task is None:
        raise InputError(f"{root} looks like CelebA; choose --task=gender or --task=hair")
    require_choice("task", task.lower(), TASKS)
    require_choice("split", split.lower(), _SPLITS)
    require_choice("person_column", person_column or "identity", ("identity",))
    task, attributes = task.lower(), _attributes(root)
    numbers = {name: _number(name) for name in image_names(root / _IMAGES)}
    if unknown := [name for name, number in numbers.items() if number not in attributes]:
        raise InputError(f"CelebA's attribute list has no row for {listed(unknown)}")
    labels = {
        name: label
        for name, number in numbers.items()
        if number in _SPLITS[split.lower()] and (label := _label(task, attributes[number]))
    }
    if not labels:
        raise InputError(f"{root} holds no image of the {split} split for the {task} task")
    persons = None
    if person_column:
        identities = {_number(row[0]): row[-1] for row in _rows(root, "identity_celeba")}
        persons = [identities.get(numbers[name]) for name in labels]
    names = list(labels)
    source = from_files(root / _IMAGES, names, list(labels.values()), persons, skip_unreadable)
    return dataclasses.replace(source, classes=TASKS[task])


def _label(task: str, has: Mapping[str, bool]) -> str | None:
    if task == "gender":
        return TASKS[task][has["male"]]
    colours = [colour for colour in TASKS[task] if has[f"{colour}_hair"]]
    return colours[0] if len(colours) == 1 else None


def _attributes(root: pathlib.Path) -> dict[int | None, dict[str, bool]]:
    rows = iter(_rows(root, "list_attr_celeba"))
    header = next((row for row in rows if set(_NEEDED) <= set(row)), None)
    if header is None:
        raise InputError(f"CelebA's attribute list in {root} has no header with {listed(_NEEDED)}")
    # From the right, since only the CSV has a heading for the file names.
    places = {name: header.index(name) - len(header) for name in _NEEDED}
    attributes = {}
    for row in rows:
        whole = len(row) - len(header) == (header[0] not in ("image_id", "file", "filename"))
        if not (whole and {"1", "0", "-1"}.issuperset(row[1:])):
            raise InputError(f"CelebA's attribute list in {root} has a damaged row: {row[0]}")
        attributes[_number(row[0])] = {name: row[at] == "1" for name, at in places.items()}
    return attributes


def _rows(root: pathlib.Path, stem: str) -> list[list[str]]:
    """The fields of a list, which lies beside the images or in Anno/."""
    files = [*sorted(root.iterdir()), *sorted(root.glob("[Aa]nno/*"))]
    path = next((p for p in files if re.fullmatch(rf"{stem}\d*\.(txt|csv)", p.name.lower())), None)
    if path is None:
        raise InputError(f"no {stem}.txt or {stem}.csv in {root}")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").lower().splitlines()
    return [fields for line in lines if (fields := re.findall(r'[^\s,;"]+', line))]


def _number(name: str) -> int | None:
    match = re.search(r"(\d+)(\.\w+)?$", name)
    return int(match[1]) if match else None
