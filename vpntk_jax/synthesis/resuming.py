"""The fit's loop, with checkpoints from which a killed fit goes on."""

import logging
import pathlib
import time
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from vpntk_jax import devices, storage
from vpntk_jax.errors import InputError
from vpntk_jax.progress import progress
from vpntk_jax.synthesis import fitting

CHECKPOINT_FILE = "checkpoint.safetensors"

_SECONDS_BETWEEN_CHECKPOINTS = 10.0

_log = logging.getLogger(__name__)


def run_fit(
    problem: fitting.Problem,
    settings: fitting.FitSettings,
    channels: int,
    checkpoint: pathlib.Path,
    identity: Mapping[str, Any],
) -> fitting.FitState:
    """Runs to the last step. A checkpoint counts only if it was saved with the same `identity`."""
    state = _resumed(fitting.init(problem, settings), checkpoint, identity)
    problem, state = devices.on_every_device((problem, state))
    first, due = int(state.step), time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
    for _ in progress(range(first, settings.steps), "Fitting prompts", settings.steps, first):
        state = jax.block_until_ready(fitting.step(problem, state, settings, channels))
        if devices.is_leader() and (now := time.monotonic()) >= due:
            storage.save(checkpoint, "checkpoint", {"fit": identity}, _named_leaves(state))
            # It is as large as the release, so one that takes over a second is saved less often.
            due = now + _SECONDS_BETWEEN_CHECKPOINTS * max(1, time.monotonic() - now)
    return jax.device_get(state)


def _resumed(
    fresh: fitting.FitState, checkpoint: pathlib.Path, identity: Mapping[str, Any]
) -> fitting.FitState:
    if not checkpoint.exists():
        return fresh
    try:
        stored = storage.load(checkpoint, "checkpoint")
    except InputError as error:
        _log.warning("Starting the fit again: %s", error)
        return fresh
    names = _named_leaves(fresh).keys()
    if stored.header["fit"] != identity or stored.arrays.keys() != names:
        _log.warning("Starting the fit again: %s belongs to a fit with other settings", checkpoint)
        return fresh
    leaves = [jnp.asarray(stored.arrays[name]) for name in names]
    state = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
    _log.info("Resuming the fit from step %d", state.step)
    return state


def _named_leaves(state: fitting.FitState) -> dict[str, jax.Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
