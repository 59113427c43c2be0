"""The one way to run a compiled program on sensitive rows.

Removing an image moves every later one to another row, and perhaps another device. Were its result
to change there, if only in the last bit, those changes would add up past any sensitivity.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.errors import InputError
from vpntk_jax.privacy.rows import Columns
from vpntk_jax.runtime import devices


class RowProgram:
    """`function(*params, columns, **static)`, compiled, and checked before it sees a real row.

    It must return a pytree whose every array has one result for each row. `params` are public or
    noised, and go to the devices once. The compiled code is shared by all programs of one
    `function`, so define that at the top of a module. JAX's settings do not reach it.
    """

    def __init__(self, function: Callable[..., Any], *params: Any, **static: Any):
        self._name = function.__name__
        with devices.own_settings():
            placed = devices.on_local_devices(params)
        self._compiled = functools.partial(_compiled, function, tuple(static.items()), placed)
        self._shapes: Any = None

    def __call__(self, columns: Columns) -> Any:
        leaves, tree = jax.tree.flatten(dict(columns))
        shapes = tree, [(x.shape, _narrowed(x.dtype)) for x in leaves]
        if self._shapes is None:
            self._check(*shapes)
            self._shapes = shapes
        if shapes != self._shapes:  # Another shape is another program, which may round otherwise.
            raise RuntimeError(f"{self._name} was checked for {self._shapes}, not {shapes}")
        return self._run(dict(columns))

    def _run(self, columns: Columns) -> Any:
        with devices.own_settings():
            return self._compiled(devices.split_locally(columns))

    def _check(self, tree: Any, shapes: list[tuple[tuple[int, ...], np.dtype]]) -> None:
        """Passes a public batch, and a copy in which every row has moved on by one.

        Rows cross from each device to the next. A new row enters as the last leaves, so that
        statistics of the whole batch show too. The hosts of a job compare their results.
        """
        public = zip(*(_public_batches(*shape) for shape in shapes), strict=True)
        first, moved = (jax.tree.leaves(self._run(tree.unflatten(batch))) for batch in public)
        if any(result.shape[:1] != shapes[0][0][:1] for result in first):
            raise RuntimeError(f"{self._name} must give one result for each row")
        with devices.own_settings():
            alike = bool(_same_bits_a_row_later(first, moved))
        if alike and devices.are_in_step():
            alike = devices.same_on_every_host(first)
        if not alike:
            raise InputError(
                f"the row check failed: on this hardware ({jax.local_devices()[0].device_kind}), "
                f"{self._name.strip('_')} gives an example different bits in another row, device "
                "or host, so the guarantee would not hold. Use machines of one kind, "
                "or run on the CPU with JAX_PLATFORMS=cpu"
            )


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=devices.STRICT_COMPILER)
def _compiled(function: Callable[..., Any], static: tuple, params: tuple, columns: Columns) -> Any:
    return function(*params, columns, **dict(static))


def _narrowed(dtype: np.dtype) -> np.dtype:
    """As the program sees it."""
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 8 else dtype


@functools.partial(jax.jit, compiler_options=devices.STRICT_COMPILER)
def _same_bits_a_row_later(first: list[jax.Array], moved: list[jax.Array]) -> jax.Array:
    """On the device, since NoisyGD asks at every step and its results hold all its inputs."""
    pairs = ([x.view(f"u{x.dtype.itemsize}") for x in xs] for xs in zip(first, moved, strict=True))
    return jnp.stack([(one[:-1] == other[1:]).all() for one, other in pairs]).all()


@functools.lru_cache(maxsize=4)
def _public_batches(shape: tuple[int, ...], dtype: np.dtype) -> tuple[jax.Array, jax.Array]:
    """One column, before and after its move. Bytes may be pixels; wider integers may be indices."""
    random, shape = np.random.default_rng(0), (shape[0] + 1, *shape[1:])
    if dtype.kind in "biu":
        rows = random.integers(256 if dtype == np.uint8 else 2, size=shape, dtype=dtype)
    else:
        rows = random.random(shape, np.float32).astype(dtype)
    with devices.own_settings():
        return devices.split_locally((rows[1:], rows[:-1]))
