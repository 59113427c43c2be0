"""Inputs that must share nothing. Public ones are published without noise, so each is checked
against every sensitive one; and a holdout that was trained on would give a false score."""

import os
import pathlib
from collections.abc import Iterable, Iterator

import numpy as np

from vpntk_jax.boundary.examples import PrivateData
from vpntk_jax.classifier.extractor import Source
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks import copies
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.errors import InputError, listed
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


def refuse_shared_holdout(data: PrivateData, holdout: PrivateData) -> None:
    """Both must have been checked. Leaving the shared examples out would let one person's images
    change what many others add, so the run stops."""
    trained = set().union(*_identities(data))
    held = zip(holdout.source.names, _identities(holdout), strict=True)
    shared = [name for name, keys in held if not keys.isdisjoint(trained)]
    if shared:
        raise InputError(
            f"{len(shared):,} held-out examples, or their persons, are in the training data too "
            f"({listed(shared, 20)}), so the scores would flatter; take them out of one of the two"
        )


def _identities(data: PrivateData) -> Iterator[set[tuple[str, object]]]:
    """What shows each example to be another's twin. Blank images show nothing, and nor do persons
    who are only known by their file's name."""
    source, nothing = data.source, [None] * len(data.contents)
    telling = data.rows().weights > 0
    contents: list[bytes | None] = list(data.contents)
    if isinstance(source, ImageSource):
        contrasts = source.decoder.looks(source.rows)["contrast"]
        contents = [
            c if contrast else None for c, contrast in zip(contents, contrasts, strict=True)
        ]
    persons = data.persons if data.persons != source.files else None
    for used, *values in zip(
        telling, contents, persons or nothing, source.patients or nothing, strict=True
    ):
        yield {
            pair
            for pair in zip(("content", "person", "patient"), values, strict=True)
            if used and pair[1]
        }


def _refuse(sensitive: Source, shared: Iterable[int]) -> None:
    for name in (sensitive.names[row] for row in shared):
        raise InputError(f"the public data overlaps the sensitive data: both hold {name}")
