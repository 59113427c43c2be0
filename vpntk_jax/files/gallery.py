"""Writes samples as images/CLASS/*.png, their labels.csv, and a grid of a few of each class.

Samples with several labels share one folder, and images/metadata.csv gives Hugging Face their
findings.
"""

import concurrent.futures
import itertools
import pathlib
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from vpntk_jax.data.labels.classes import folder_of_class
from vpntk_jax.disk import storage, tables
from vpntk_jax.files import sample_table
from vpntk_jax.files.sample_table import (
    IMAGES_FOLDER,
    LABELS_FILE,
    METADATA_FILE,
    SHARED_FOLDER,
    Sample,
)
from vpntk_jax.files.synthetic_features import FEATURES_FILE, read_origin

GRID_FILE = "grid.png"

_RESERVED_COLUMN = re.compile(r"image|(.*_)?file_names?")  # By Hugging Face.
_GENERATED = "Synthetic image, made by vpntk-jax with differential privacy. Not for diagnosis."
_CHOSEN = (
    "Part of a synthetic data set: taken from a public pool, and labelled by vpntk-jax with "
    "differential privacy. Not for diagnosis."
)
_AT_ONCE = 256  # Samples in the threads' hands.
_GRID_COLUMNS, _GRID_ROWS, _SMALLEST_CELL, _GAP, _MARGIN, _WIDEST_NAME = 12, 100, 64, 2, 6, 600


def clear(out: pathlib.Path) -> None:
    for name in (GRID_FILE, LABELS_FILE):
        (out / name).unlink(missing_ok=True)
    if read_origin(out / FEATURES_FILE):
        (out / FEATURES_FILE).unlink()
    _remove(out / IMAGES_FOLDER)


def write_gallery(
    out: pathlib.Path, classes: Sequence[str], samples: Iterable[Sample], generated: bool = True
) -> None:
    """`generated` is false for a pool's images, which are real, and must not say otherwise."""
    draft, draft_table = (out / f".partial.{name}" for name in (IMAGES_FOLDER, LABELS_FILE))
    stamp = PngImagePlugin.PngInfo()
    stamp.add_text("Description", _GENERATED if generated else _CHOSEN)
    first = next(samples := iter(samples))
    multi_label = first.findings is not None
    metadata = []

    def rows() -> Iterator[list[object]]:
        numbered = enumerate(itertools.chain([first], samples))
        with concurrent.futures.ThreadPoolExecutor() as threads:
            while part := dict(itertools.islice(numbered, _AT_ONCE)):
                files = threads.map(save, part, part.values())
                for file, sample in zip(files, part.values(), strict=True):
                    label = sample.label if sample.findings is None else sample.findings
                    if sample.findings is not None:
                        metadata.append([file, *map(int, sample.findings)])
                    path = f"{IMAGES_FOLDER}/{file}"
                    yield sample_table.row(path, classes, label, sample.probabilities)

    def save(number: int, sample: Sample) -> str:
        folder = SHARED_FOLDER if multi_label else folder_of_class(classes[sample.label])
        file, pixels = f"{folder}/synthetic_{number:06}.png", sample.pixels
        (draft / folder).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        picture.save(draft / file, pnginfo=stamp, compress_level=1)
        return file

    _remove(draft)
    try:
        tables.write_csv(draft_table, sample_table.header(classes, multi_label), rows())
        if multi_label:
            columns = [f"{c}_finding" if _RESERVED_COLUMN.fullmatch(c) else c for c in classes]
            tables.write_csv(draft / METADATA_FILE, ["file_name", *columns], metadata)
        clear(out)
        draft.rename(out / IMAGES_FOLDER)
        draft_table.rename(out / LABELS_FILE)
    finally:
        _remove(draft)
        draft_table.unlink(missing_ok=True)
    with storage.replacing(out / GRID_FILE) as path:
        _grid(classes[:_GRID_ROWS], first_pictures(out, classes)).save(path, pnginfo=stamp)


def first_pictures(out: pathlib.Path, classes: Sequence[str]) -> list[list[Image.Image]]:
    """A few samples of each class, for at most as many classes as a grid shows."""
    table = sample_table.read_sample_table(out)
    shown: dict[str, list[Image.Image]] = {name: [] for name in classes[:_GRID_ROWS]}
    for file, labels in table.labels.items() if table else ():
        for name in labels:
            if name in shown and len(shown[name]) < _GRID_COLUMNS:
                with Image.open(out / file) as picture:
                    shown[name].append(picture.copy())
    return [shown.get(name, []) for name in classes]


def _grid(classes: Sequence[str], rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    side = max([_SMALLEST_CELL, *(pictures[0].width for pictures in rows if pictures)])
    pitch = side + _GAP
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 14)
    left = min(round(max(map(font.getlength, classes))), _WIDEST_NAME) + 2 * _MARGIN
    grid = Image.new("RGB", (left + pitch * max(map(len, rows)), pitch * len(classes)), "white")
    for row, (name, pictures) in enumerate(zip(classes, rows, strict=False)):
        top = row * pitch
        ImageDraw.Draw(grid).text((_MARGIN, top + side // 2), name, "black", font, anchor="lm")
        for column, picture in enumerate(pictures):
            cell = picture.resize((side, side), Image.Resampling.NEAREST)
            grid.paste(cell, (left + column * pitch, top))
    return grid


def _remove(folder: pathlib.Path) -> None:
    """Renames it first, so that an interrupted removal leaves no part under the old name."""
    old = folder.with_name(f".old.{IMAGES_FOLDER}")
    shutil.rmtree(old, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(old))
