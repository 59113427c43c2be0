"""What `predict` writes. All of it is sensitive."""

import hashlib
import pathlib
import re

import numpy as np
from PIL import Image, PngImagePlugin

from vpntk_jax.disk import storage
from vpntk_jax.files import outputs

COLUMNS = ("file", "label", "probability")
UNFAMILIAR = "unfamiliar"
MAP_NOTICE = "SENSITIVE: written by vpntk predict. It shows the image itself."

_LONGEST_NAME = 150


def _is_header(header: list[str]) -> bool:
    own = header[3 : len(header) - (header[-1] == UNFAMILIAR)]
    return tuple(header[:3]) == COLUMNS and all(name.startswith("p_") for name in own)


def _is_row(row: dict[str, str]) -> bool:
    numbers = (cell for name, cell in row.items() if name == "probability" or name[:2] == "p_")
    as_written = all(0 <= float(cell) <= 1 and repr(float(cell)) == cell for cell in numbers)
    return as_written and row.get(UNFAMILIAR, "0") in ("0", "1")


is_predictions_file = outputs.csv_with(_is_header, _is_row)
is_map = outputs.mentions(MAP_NOTICE.encode())


def map_path(folder: storage.PathLike, name: str) -> pathlib.Path:
    """A flat, harmless name. The digest keeps apart those that would else be alike."""
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    flat = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[-_LONGEST_NAME:]
    return pathlib.Path(folder, f"{flat}.{digest}.png")


def write_map(path: pathlib.Path, overlay: np.ndarray) -> None:
    notice = PngImagePlugin.PngInfo()
    notice.add_text("Description", MAP_NOTICE)
    with storage.replacing(path, sensitive=True) as draft:
        Image.fromarray(overlay).save(draft, "PNG", pnginfo=notice)
