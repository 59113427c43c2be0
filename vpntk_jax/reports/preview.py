"""A preview's folder: seen/, preview.json and a page of both. It is sensitive, and says so."""

import contextlib
import json
import pathlib
from typing import Any

from vpntk_jax.data.checks.overview import Overview
from vpntk_jax.data.labels.classes import folder_of_class
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import outputs
from vpntk_jax.reports.pages import write_page

NOTICE = "Sensitive: it holds real images, exact counts and file names. Do not publish it."

_RESULT, _PAGE, _SEEN = "preview.json", "preview.html", "seen"


def claim_preview(out: storage.PathLike, data: object) -> None:
    outputs.claim_sensitive_folder(folder := pathlib.Path(out), data)
    outputs.require_replaceable(folder / _RESULT, outputs.json_with("seen", "sensitive"))
    outputs.require_replaceable(folder / _PAGE, outputs.is_page)
    _earlier_pictures(folder)


def write_preview(out: storage.PathLike, found: Overview) -> dict[str, Any]:
    folder = pathlib.Path(out)
    for path in _earlier_pictures(folder):
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    files = {
        f"{_SEEN}/{folder_of_class(name)}/{number}.png": seen
        for name, own in found.seen.items()
        for number, seen in enumerate(own)
    }
    result = {"sensitive": True, "notice": NOTICE} | found._asdict()
    result["preparation"] = found.preparation.to_json()
    result["seen"] = {file: seen.name for file, seen in files.items()}
    # First, so that a rerun knows every picture that an interrupted one left.
    storage.write_bytes(folder / _RESULT, content := storage.json_bytes(result), sensitive=True)
    for file, seen in files.items():
        with storage.replacing(folder / file, sensitive=True) as draft:
            seen.picture.save(draft, "PNG")
    write_page(folder / _PAGE, "preview.html", sensitive=True, notice=NOTICE, **found._asdict())
    return json.loads(content)


def _earlier_pictures(folder: pathlib.Path) -> list[pathlib.Path]:
    """Those of an earlier preview. Any other file in seen/ is a user's, and stops this one."""
    result, seen = folder / _RESULT, folder / _SEEN
    own = json.loads(result.read_bytes() or "{}").get("seen", ()) if result.exists() else ()
    paths = [path for path in (seen, *seen.rglob("[!.]*")) if path.is_file()]
    for path in paths:
        if path.relative_to(folder).as_posix() not in own:
            raise InputError(f"{path} is not from an earlier preview; choose another --out")
    return paths
