"""Writes samples as images/CLASS/*.png, and a grid of the first few of each class."""

import pathlib
import re
import shutil
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from vpntk_jax import storage
from vpntk_jax.data.classes import folder_of_class
from vpntk_jax.errors import InputError

IMAGES_FOLDER = "images"
GRID_FILE = "grid.png"

_SAMPLE_NAME = re.compile(r"synthetic_\d+\.png")
_GRID_COLUMNS, _GRID_ROWS, _CELL, _GAP, _LABEL_WIDTH = 12, 100, 64, 2, 130


def require_replaceable(out: pathlib.Path) -> None:
    """Sampling replaces the images folder, which must then hold nothing of the user's own."""
    images = out / IMAGES_FOLDER
    for path in [images, *images.rglob("*")] if images.exists() else []:
        if path.is_symlink() or not (
            path.is_dir() or path.name == ".DS_Store" or _SAMPLE_NAME.fullmatch(path.name)
        ):
            raise InputError(f"sampling would replace {path}; move it or choose another --out")


def write_gallery(
    out: pathlib.Path, classes: Sequence[str], samples: Iterable[tuple[int, np.ndarray]]
) -> None:
    draft, old = (out / f".{stage}.{IMAGES_FOLDER}" for stage in ("partial", "old"))
    rows: list[list[Image.Image]] = [[] for _ in classes]
    _remove(draft, old)
    try:
        for number, (label, pixels) in enumerate(samples):
            picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
            folder = draft / folder_of_class(classes[label])
            folder.mkdir(parents=True, exist_ok=True)
            picture.save(folder / f"synthetic_{number:06}.png")
            if len(rows[label]) < _GRID_COLUMNS:
                rows[label].append(picture)
        if (out / IMAGES_FOLDER).exists():
            (out / IMAGES_FOLDER).rename(old)
        draft.rename(out / IMAGES_FOLDER)
    finally:
        _remove(draft, old)
    with storage.replacing(out / GRID_FILE) as path:
        _grid(classes[:_GRID_ROWS], rows).save(path)


def _grid(classes: Sequence[str], rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    pitch = _CELL + _GAP
    size = (_LABEL_WIDTH + pitch * max(map(len, rows)), pitch * len(classes))
    grid = Image.new("RGB", size, "white")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 14)
    for row, (name, pictures) in enumerate(zip(classes, rows, strict=False)):
        top = row * pitch
        ImageDraw.Draw(grid).text((6, top + _CELL // 2), name, "black", font, anchor="lm")
        for column, picture in enumerate(pictures):
            cell = picture.resize((_CELL, _CELL), Image.Resampling.NEAREST)
            grid.paste(cell, (_LABEL_WIDTH + column * pitch, top))
    return grid


def _remove(*folders: pathlib.Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
