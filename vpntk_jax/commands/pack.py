"""`vpntk pack`: one archive to hand over."""

import logging
import pathlib

from vpntk_jax.core.budgets import check_run
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import outputs
from vpntk_jax.files.archive import is_archive, write_archive

_log = logging.getLogger(__name__)


def pack(run: PathLike, *, out: PathLike) -> pathlib.Path:
    """Writes a run's files and their SHA256SUMS to one archive, and returns its path.

    The archive holds nothing else: no local path, time or owner. A run that `budget` would fail
    is refused.

    Args:
      run: a run's folder.
      out: a .zip file outside it.
    """
    folder = pathlib.Path(run)
    if not folder.is_dir():
        raise InputError(f"run must be a run's folder, and {run} is none")
    claim = check_run(folder)
    if not claim["holds"]:
        raise InputError(f"nothing was packed, as the run's claim does NOT hold: {claim['fault']}")
    for weakness in claim["weak_protection"]:
        _log.warning("%s", weakness)
    outputs.claim(out, ".zip", is_archive)
    write_archive(folder, pathlib.Path(out))
    return pathlib.Path(out)
