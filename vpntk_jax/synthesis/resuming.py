"""The fit's loop, with checkpoints from which a killed fit goes on."""

import logging
import pathlib
import time

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress
from vpntk_jax.synthesis import fitting
from vpntk_jax.synthesis.parameters import Parameters
from vpntk_jax.synthesis.protocol import Losses, Task
from vpntk_jax.synthesis.settings import FitSettings

# By what is fitted.
CHECKPOINT_FILES = {
    "prompts": "checkpoint.safetensors",
    "the refiner": "refiner_checkpoint.safetensors",
}

_SECONDS_BETWEEN_CHECKPOINTS = 10.0

_log = logging.getLogger(__name__)


def run_fit(
    task: Task, name: str, painter: fitting.Painter, start: Parameters, settings: FitSettings
) -> tuple[Parameters, Losses]:
    checkpoint, header = task.folder / CHECKPOINT_FILES[name], {"fit": task.identity}
    _log.info("Compiling the fit of %s; its first step takes some seconds", name)
    state = _resumed(fitting.init(start, task.targets, settings), task, checkpoint)
    problem = fitting.Problem(painter, task.embedder, task.targets, start)
    problem, state = devices.on_every_device((problem, state))
    first, due = int(state.step), time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
    for _ in progress(range(first, settings.steps), f"Fitting {name}", settings.steps, first):
        state = jax.block_until_ready(fitting.step(problem, state, settings))
        if devices.is_leader() and (now := time.monotonic()) >= due:
            storage.save(checkpoint, "checkpoint", header, _named_leaves(state))
            # It is as large as the release, so one that takes over a second is saved less often.
            due = now + _SECONDS_BETWEEN_CHECKPOINTS * max(1, time.monotonic() - now)
    if devices.is_leader() and first < settings.steps:  # Another fit may follow, and be killed.
        storage.save(checkpoint, "checkpoint", header, _named_leaves(state))
    losses = np.asarray(state.losses)
    if not np.isfinite(losses).all():
        raise InputError("the fit diverged; lower --eta or --kappa")
    return jax.device_get(state.prompts), losses


def is_begun(task: Task, name: str) -> bool:
    return _own_checkpoint(task, task.folder / CHECKPOINT_FILES[name]) is not None


def _own_checkpoint(task: Task, path: pathlib.Path) -> storage.Stored | None:
    try:
        stored = storage.load(path, "checkpoint")
    except InputError:
        return None
    return stored if stored.header["fit"] == task.identity else None


def _resumed(fresh: fitting.FitState, task: Task, checkpoint: pathlib.Path) -> fitting.FitState:
    stored = _own_checkpoint(task, checkpoint)
    if stored is None:
        if checkpoint.exists():
            _log.warning(
                "Starting the fit again: %s is damaged, or is of a fit with other settings",
                checkpoint,
            )
        return fresh
    leaves = [jnp.asarray(stored.arrays[name]) for name in _named_leaves(fresh)]
    state = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
    _log.info("Resuming the fit from step %d", state.step)
    return state


def _named_leaves(state: fitting.FitState) -> dict[str, jax.Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
