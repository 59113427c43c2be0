"""A fit's checkpoint, from which a killed fit goes on."""

import logging
import pathlib
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError

CHECKPOINT_FILE = "checkpoint.safetensors"

State = TypeVar("State")

_log = logging.getLogger(__name__)


def save_checkpoint(
    folder: pathlib.Path, identity: Mapping[str, Any], state: Any, losses: np.ndarray
) -> None:
    arrays = _named_leaves(state) | {"losses": losses}
    storage.save(folder / CHECKPOINT_FILE, "checkpoint", {"fit": identity}, arrays)


def resumed(
    folder: pathlib.Path, identity: Mapping[str, Any], fresh: State
) -> tuple[State, np.ndarray]:
    """The state and the losses so far, if the folder has a checkpoint of this very fit."""
    path = folder / CHECKPOINT_FILE
    try:
        stored = storage.load(path, "checkpoint")
    except InputError:
        stored = None
    if stored is None or stored.header["fit"] != identity:
        if path.exists():
            _log.warning("Starting the fit again: %s is damaged, or is of another fit", path)
        return fresh, np.zeros(0, np.float32)
    leaves = [jnp.asarray(stored.arrays[name]) for name in _named_leaves(fresh)]
    _log.info("Resuming the fit from step %d", len(stored.arrays["losses"]))
    return jax.tree.unflatten(jax.tree.structure(fresh), leaves), stored.arrays["losses"]


def remove_checkpoints(folder: pathlib.Path) -> None:
    for name in (CHECKPOINT_FILE, f"refiner_{CHECKPOINT_FILE}"):  # Format 3 wrote both.
        (folder / name).unlink(missing_ok=True)


def _named_leaves(state: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
