"""Spreads work over the devices of a host, and over the hosts of a `jax.distributed` job.

Every host runs the same program on its own rows. The first, the leader, draws noise and writes.
"""

import contextlib
from collections.abc import Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")

# In pixels or features. A CPU is fastest while a batch stays in its cache.
_CPU_BATCH, _ACCELERATOR_BATCH = 2**18, 2**23


def is_leader() -> bool:
    return jax.process_index() == 0


def own_rows(count: int) -> np.ndarray:
    return np.arange(jax.process_index(), count, jax.process_count())


def batch_size(row_size: int, most: int) -> int:
    """Rows to process at a time: the same number, of at most `most`, for each local device."""
    room = _CPU_BATCH if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH
    return int(np.clip(room // row_size, 1, most)) * jax.local_device_count()


def split_locally(batch: np.ndarray) -> jax.Array:
    """Deals the rows out to this host's devices. `batch_size` makes them divide evenly."""
    if jax.local_device_count() == 1:
        return jax.device_put(batch)
    return jax.device_put(batch, _by_rows(jax.local_devices()))


def split_everywhere(batch: jax.Array) -> jax.Array:
    """Inside `jit`: has the devices of all hosts share the work on these rows."""
    if jax.device_count() == 1:
        return batch
    return jax.lax.with_sharding_constraint(batch, _by_rows(jax.devices()))


def on_every_device(tree: Tree) -> Tree:
    """A copy on each device of all hosts, or inside `jit`, the demand for one."""
    if jax.device_count() == 1:
        return tree
    whole = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec())

    def place(leaf: jax.Array) -> jax.Array:
        if isinstance(leaf, jax.core.Tracer):
            return jax.lax.with_sharding_constraint(leaf, whole)
        return jax.make_array_from_process_local_data(whole, np.asarray(leaf))

    return jax.tree.map(place, tree)


def from_every_host(array: np.ndarray) -> np.ndarray:
    """Each host's `array`, bit for bit, stacked with the leader's first."""
    if jax.process_count() == 1:
        return array[None]
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)  # JAX would narrow 64 bits.
    return multihost_utils.process_allgather(words).view(array.dtype).reshape(-1, *array.shape)


def wait_for_every_host() -> None:
    from_every_host(np.zeros(1))


@contextlib.contextmanager
def above_the_boundary() -> Iterator[None]:
    """For work on private data: no compiled program goes to disk, whatever the user has set."""
    enabled = jax.config.values["jax_enable_compilation_cache"]
    _set_compilation_cache(False)
    try:
        yield
    finally:
        _set_compilation_cache(enabled)


def _set_compilation_cache(enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", enabled)
    compilation_cache.reset_cache()  # JAX reads the setting only once otherwise.


def _by_rows(devices: list) -> NamedSharding:
    return NamedSharding(Mesh(devices, "rows"), PartitionSpec("rows"))
