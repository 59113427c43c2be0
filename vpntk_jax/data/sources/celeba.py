"""CelebA (Liu et al., 2015) as it is distributed: img_align_celeba/ or Img/, beside its lists."""

import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.labels import labelling
from vpntk_jax.data.sources import archives, image_files, layouts
from vpntk_jax.data.sources.splits import find_split
from vpntk_jax.data.sources.trees import Tree, folder_tree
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


def is_celeba(root: pathlib.Path | Tree) -> bool:
    if isinstance(root, pathlib.Path):
        return root.is_dir() and is_celeba(folder_tree(root))
    folders = {name.lower() for name in root.folders}
    return _IMAGES in folders or ("img" in folders and _list(root, "list_attr_celeba") is not None)


def from_celeba(
    tree: Tree, person_column: str | None, usual_split: str, reading: Reading
) -> ImageSource:
    """The images of the split that are there."""
    task = (reading.get("task") or "").lower()
    by_column = any(
        map(reading.get, ("multi_label", "label_columns", "label_column", "unlabelled"))
    )
    if bool(task) == by_column:
        raise InputError(
            f"{tree.path} looks like CelebA; choose one of --task=gender, --task=hair, and "
            "--multi_label for its attributes"
        )
    require_choice("task", task or "gender", TASKS)
    require_choice("person_column", (person_column or "identity").lower(), ("identity",))
    split = find_split(reading.get("split") or usual_split, _SPLITS, "CelebA")
    header, attributes = _attributes(tree)
    found = image_files.catalogue(_images(tree, bool(task)), reading)
    numbers = {name: _number(name) for name in found.entries}
    if unknown := [name for name, number in numbers.items() if number not in attributes]:
        raise InputError(f"CelebA's attribute list has no row for {listed(unknown)}")
    marks = {name: attributes[n] for name, n in numbers.items() if n in _SPLITS[split]}
    if not (files := list(marks)):
        raise InputError(f"{tree.path} holds no image of the {split} split")
    every = reading.get("multi_label") and not reading.get("label_columns")
    wanted = labelling.wanted_columns(
        {**reading, "label_columns": header} if every else reading, None
    )
    wanted = [column for column in wanted if not (task and column == labelling.USUAL_LABEL)]
    columns = {column: column.place(header, "CelebA's attribute list") for column in wanted}
    cells = {column: [own[at] for own in marks.values()] for column, at in columns.items()}
    fields = labelling.from_cells(cells, files, reading)
    if task:  # An image without a class stays a row, or the size would depend on the labels.
        places = {name: [h.lower() for h in header].index(name) for name in _NEEDED}
        labels = [_label(task, own, places) for own in marks.values()]
        fields |= {"labels": labels, "classes": TASKS[task]}
    if person_column or _list(tree, "identity_celeba"):
        rows = _rows(tree, "identity_celeba")
        identities = _by_number(((row[0], row[-1]) for row in rows), "identity")
        persons = [identities.get(numbers[name], "") for name in files]
        fields |= {"person_candidates": {"identity": persons}, "headings": ["identity"]}
        fields["persons"] = persons if person_column else None
    return image_files.from_files(found, files, reading, **fields)


def _images(tree: Tree, numbered_only: bool) -> Tree:
    """The aligned images. Others may lie beside them only as other versions of the same."""
    places = list(_places(tree))
    own = set(map(_number, layouts.images_in(places[0])))
    for place in (tree, *places[1:]):
        for name in layouts.images_in(place):
            if (number := _number(name)) not in own and (number or not numbered_only):
                raise InputError(
                    f"CelebA's images are in {places[0].path}, which lacks {place.path / name}; "
                    "keep them in one place"
                )
    return places[0]


def _places(tree: Tree) -> Iterator[Tree]:
    """Where the images may be, the likeliest first."""
    by_case = {name.lower(): name for name in sorted(tree.children)}
    if _IMAGES in by_case:
        yield tree.below(by_case[_IMAGES])
    if f"{_IMAGES}.zip" in by_case and tree.listing is None:
        archive = archives.archive_tree(tree.path / by_case[f"{_IMAGES}.zip"])
        yield layouts.unwrapped(archive, lambda *_: True)
    if "img" in by_case:
        yield from _places(inner := tree.below(by_case["img"]))
        yield inner


def _label(task: str, marks: str, places: Mapping[str, int]) -> str | None:
    if task == "gender":
        return TASKS[task][marks[places["male"]] == "1"]
    colours = [colour for colour in TASKS[task] if marks[places[f"{colour}_hair"]] == "1"]
    return colours[0] if len(colours) == 1 else None


def _attributes(tree: Tree) -> tuple[Sequence[str], dict[int | None, str]]:
    """The attributes' names, and for each image a "1" or a "0" for each."""
    rows = iter(_rows(tree, "list_attr_celeba"))
    header = next((row for row in rows if set(_NEEDED) <= set(map(str.lower, row))), None)
    if header is None:
        raise InputError(
            f"CelebA's attribute list in {tree.path} has no header with {listed(_NEEDED)}"
        )
    # Only the CSV has a heading for the file names.
    header = header[header[0].lower() in ("image_id", "file", "filename") :]
    attributes = []
    for name, *marks in rows:
        if len(marks) != len(header) or not {"1", "0", "-1"}.issuperset(marks):
            raise InputError(f"CelebA's attribute list in {tree.path} has a damaged row: {name}")
        attributes.append((name, "".join(marks).replace("-1", "0")))
    return header, _by_number(attributes, "attribute")


def _by_number(rows: Iterable[tuple[str, str]], kind: str) -> dict[int | None, str]:
    values: dict[int | None, str] = {}
    for name, value in rows:
        if values.setdefault(_number(name), value) != value:
            raise InputError(f"two rows of CelebA's {kind} list disagree about {name}")
    return values


def _list(tree: Tree, stem: str) -> str | None:
    """A list lies beside the images or in Anno/."""
    annotations = [folder for folder in tree.folders if folder.lower() == "anno"]
    names = sorted(tree.children)
    names += [
        f"{folder}/{n}" for folder in annotations for n in sorted(tree.below(folder).children)
    ]
    return next(
        (n for n in names if re.fullmatch(rf"(anno/)?{stem}\d*\.(txt|csv)", n.lower())), None
    )


def _rows(tree: Tree, stem: str) -> list[list[str]]:
    if (name := _list(tree, stem)) is None:
        raise InputError(f"no {stem}.txt or {stem}.csv in {tree.path}")
    lines = tree.read(name).decode("utf-8-sig", errors="replace").splitlines()
    return [fields for line in lines if (fields := re.findall(r'[^\s,;"]+', line))]


def _number(name: str) -> int | None:
    match = re.search(r"(\d+)(\.\w+)?$", name)
    return int(match[1]) if match else None
