"""Public inputs are published without noise, so each is checked against every sensitive one."""

import os
import pathlib
from collections.abc import Iterable

import numpy as np

from vpntk_jax.classifier.extractor import Source
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks import copies
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.rows import Rows


def refuse_nested_paths(sensitive: Data | None, public: Data) -> None:
    """The common slip, caught before anything is decoded."""
    if isinstance(sensitive, str | os.PathLike) and isinstance(public, str | os.PathLike):
        one, other = pathlib.Path(sensitive).resolve(), pathlib.Path(public).resolve()
        if one.is_relative_to(other) or other.is_relative_to(one):
            raise InputError(f"the public data ({public}) overlaps the sensitive {sensitive}")


def refuse_shared_pool(folder: str, pixels: np.ndarray, *sensitive: ImageSource) -> None:
    """By the pool's pixels as they will be published, and as the data's flags would read them."""
    for source in sensitive:
        pool = open_images(folder, skip_unreadable=True, preparation=source.preparation)
        _refuse(source, copies.by_pixels(source, pixels))
        _refuse(source, copies.by_thumbnail(source, pool))


def refuse_overlap(sensitive: Source, rows: Rows, public: Source, features: np.ndarray) -> None:
    """By the `rows`' features, to find a copy in another format; and by thumbnails, since an
    image whose label is not listed has no features."""
    if (images := isinstance(sensitive, ImageSource)) and isinstance(public, ImageSource):
        _refuse(sensitive, copies.by_thumbnail(sensitive, public))  # type: ignore[arg-type]
    shared = copies.by_features(rows.columns["features"], features)
    _refuse(sensitive, (row for row in shared if rows.weights[row] > 0 or not images))


def _refuse(sensitive: Source, shared: Iterable[int]) -> None:
    for name in (sensitive.names[row] for row in shared):
        raise InputError(f"the public data overlaps the sensitive data: both hold {name}")
