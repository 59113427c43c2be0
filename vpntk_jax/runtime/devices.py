"""Spreads work over the devices of a host, and over the hosts of a `jax.distributed` job.

Every host runs the same program on its own rows. The first, the leader, draws noise and writes.
"""

import contextlib
import contextvars
import functools
import hashlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from vpntk_jax.errors import InputError
from vpntk_jax.runtime import cpu
from vpntk_jax.runtime.threads import in_threads

Tree = TypeVar("Tree")
Batch = TypeVar("Batch")
Result = TypeVar("Result")

_ACCELERATOR_BATCH_VALUES = 2**23  # Pixels or features.

# For programs on sensitive rows; these overrule XLA_FLAGS. A GPU then uses no atomic additions and
# picks no kernel by timing it, and no backend may assume that values are finite.
STRICT_COMPILER = {
    "xla_gpu_deterministic_ops": True,
    "xla_cpu_enable_fast_math": False,
    "xla_cpu_enable_fast_min_max": False,
}

# The others wait while the leader samples, which may take hours.
_PATIENT_COMPILER = {"xla_cpu_collective_timeout_seconds": 7 * 24 * 3600}
_SECONDS_TO_BE_HEARD = 60

_in_step = contextvars.ContextVar("in_step", default=False)
_stopped = contextvars.ContextVar("stopped", default=False)  # Whether all hosts have been told.


def is_leader() -> bool:
    return jax.process_index() == 0


def own_rows(keys: Iterable[bytes]) -> np.ndarray:
    """This host's rows, each by its own key: removing one row must move no other."""
    hosts = np.fromiter((_digest(key) % jax.process_count() for key in keys), np.int64)
    return np.flatnonzero(hosts == jax.process_index())


def batch_size(row_size: int, most: int) -> int:
    """Rows to process at a time: the same number, of at most `most`, for each local device.

    It is a power of two. A row that is left over from a kernel's vectors may round otherwise, as
    the last of an odd batch does with AVX2, and the row check would then stop the run.
    """
    values = cpu.BATCH_VALUES if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_VALUES
    return 2 ** int(np.log2(np.clip(values // row_size, 1, most))) * jax.local_device_count()


def overlapped(compute: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    """`map`, with several batches under way on a CPU, where one small program leaves cores idle.

    The first runs alone and in the caller's thread, so a program is compiled and checked once,
    before any other batch. Several devices must get their programs in one order, so they take
    no threads.
    """
    batches = iter(batches)
    yield from map(compute, itertools.islice(batches, 1))
    if not cpu.is_tuned() or jax.device_count() > 1:
        yield from map(compute, batches)
        return

    def finished(batch: Batch) -> Result:
        return jax.block_until_ready(compute(batch))

    yield from in_threads((functools.partial(finished, b) for b in batches), cpu.BATCHES_AT_ONCE, 1)


def split_locally(batch: Any) -> Any:
    """Deals the rows out to this host's devices. `batch_size` makes them divide evenly."""
    if jax.local_device_count() == 1:
        return jax.device_put(batch)
    return jax.device_put(batch, _by_rows(jax.local_devices()))


def on_local_devices(tree: Tree) -> Tree:
    """A copy on each of this host's devices, so that no call has to make one."""
    if jax.local_device_count() == 1:
        return jax.device_put(tree)
    return jax.device_put(tree, NamedSharding(Mesh(jax.local_devices(), "rows"), PartitionSpec()))


def sums_on_device() -> bool:
    """A GPU has exact float64 and a TPU has none. On a CPU, NumPy's is the faster."""
    return jax.default_backend() == "gpu"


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
    wait_for_every_host()
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)  # JAX would narrow 64 bits.
    return multihost_utils.process_allgather(words).view(array.dtype).reshape(-1, *array.shape)


def same_on_every_host(arrays: Iterable[jax.Array]) -> bool:
    if jax.process_count() == 1:
        return True
    digest = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).digest()
    digests = from_every_host(np.frombuffer(digest, np.uint32))
    return bool((digests == digests[0]).all())


def wait_for_every_host() -> None:
    if jax.process_count() > 1 and _any_host(False):
        _stopped.set(True)
        raise InputError("another host has stopped; its terminal says why")


@contextlib.contextmanager
def together(*, in_step: bool = False) -> Iterator[None]:
    """For work that all hosts enter: they leave it as one, and if one fails, all do.

    With `in_step` they also run the same programs in the same order, and can compare results.
    """
    _stopped.set(False)
    token = _in_step.set(in_step)
    try:
        yield
    except Exception:
        if jax.process_count() > 1 and not _stopped.get():
            _stopped.set(True)
            # They hear at their next exchange. If that is far off, JAX's shutdown ends them.
            messenger = threading.Thread(target=_any_host, args=[True], daemon=True)
            messenger.start()
            messenger.join(_SECONDS_TO_BE_HEARD)
        raise
    finally:
        _in_step.reset(token)
    wait_for_every_host()


def are_in_step() -> bool:
    return _in_step.get()


@contextlib.contextmanager
def own_settings(*, float64: bool = False) -> Iterator[None]:
    """Overrules those of the user's JAX settings that change a program's arithmetic."""
    with (
        jax.enable_x64(float64),
        jax.default_matmul_precision("highest"),  # A GPU or a TPU would round float32.
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.disable_jit(False),
        jax.debug_nans(False),  # A row that is not finite must add nothing, not stop the run.
        jax.debug_infs(False),
    ):
        yield


@contextlib.contextmanager
def above_the_boundary() -> Iterator[None]:
    """For work on sensitive data: no compiled program goes to disk, whatever the user has set."""
    enabled = jax.config.values["jax_enable_compilation_cache"]
    _set_compilation_cache(False)
    try:
        yield
    finally:
        _set_compilation_cache(enabled)


def _set_compilation_cache(enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", enabled)
    compilation_cache.reset_cache()  # JAX reads the setting only once otherwise.


def _any_host(flag: bool) -> bool:
    flags = np.full(jax.local_device_count(), flag, np.int32)
    with own_settings():
        return bool(
            _largest(jax.make_array_from_process_local_data(_by_rows(jax.devices()), flags))
        )


@functools.partial(jax.jit, compiler_options=_PATIENT_COMPILER)
def _largest(values: jax.Array) -> jax.Array:
    return on_every_device(values.max())


def _digest(key: bytes) -> int:
    return int.from_bytes(hashlib.sha256(key).digest()[:4])


def _by_rows(devices: list) -> NamedSharding:
    return NamedSharding(Mesh(devices, "rows"), PartitionSpec("rows"))
