"""The one way to run a compiled program on sensitive rows.

Removing an image moves every later one to another row, and perhaps another device. Were its result
to change there, if only in the last bit, those changes would add up past any sensitivity.
"""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from vpntk_jax.errors import InputError
from vpntk_jax.privacy.rows import Columns, Rows
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.rerun import way_forward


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
        self._require_checked(columns)
        return self._run(dict(columns))

    def _require_checked(self, columns: Columns) -> None:
        leaves, tree = jax.tree.flatten(dict(columns))
        shapes = tree, [(x.shape, _narrowed(x.dtype)) for x in leaves]
        if self._shapes is None:
            self._check(*shapes)
            self._shapes = shapes
        if shapes != self._shapes:  # Another shape is another program, which may round otherwise.
            raise RuntimeError(f"{self._name} was checked for {self._shapes}, not {shapes}")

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
            raise self._refusal()

    def _refusal(self) -> InputError:
        return InputError(
            f"the row check failed: on this hardware ({jax.local_devices()[0].device_kind}), "
            f"{self._name.strip('_')} gives an example different bits in another row, device "
            f"or host, so the guarantee would not hold. {way_forward()}"
        )


class SteppedProgram(RowProgram):
    """`function(*params, weights, columns)` for weights of this `shape` that change at each step.

    It is checked in full once, at public random weights. At the real ones, each batch carries one
    public row in its first and its last place (see `witnessed`), and their results must agree.
    """

    def __init__(self, function: Callable[..., Any], *params: Any, shape: tuple[int, ...]):
        super().__init__(function, *params, np.random.default_rng(0).standard_normal(shape, "f"))
        self._checked: RowProgram = copy.copy(self)

    def at(self, weights: Any) -> Self:
        function, static, placed = self._compiled.args
        with devices.own_settings():
            weights = devices.on_local_devices(jnp.asarray(weights, jnp.float32))
        stepped = copy.copy(self)
        stepped._compiled = functools.partial(_compiled, function, static, (*placed[:-1], weights))
        return stepped

    def __call__(self, columns: Columns) -> Any:
        self._checked._require_checked(columns)
        results = self._run(dict(columns))
        with devices.own_settings():
            if not _same_bits_at_both_ends(jax.tree.leaves(results)):
                raise self._refusal()
        return results


def witnessed(data: Rows, size: int) -> Iterator[Rows]:
    """Batches of `size` for a `SteppedProgram`. The rows at both ends are public, of weight 0."""
    columns = {name: _public_rows((1, *x.shape[1:]), x.dtype) for name, x in data.columns.items()}
    witness = Rows(data.unit, np.zeros(1, np.int64), np.zeros(1), columns)
    for rows in data.batches(size - 2):
        yield jax.tree.map(lambda own, ends: np.concatenate([ends, own, ends]), rows, witness)


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=devices.STRICT_COMPILER)
def _compiled(function: Callable[..., Any], static: tuple, params: tuple, columns: Columns) -> Any:
    return function(*params, columns, **dict(static))


def _narrowed(dtype: np.dtype) -> np.dtype:
    """As the program sees it."""
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 8 else dtype


@functools.partial(jax.jit, compiler_options=devices.STRICT_COMPILER)
def _same_bits_a_row_later(first: list[jax.Array], moved: list[jax.Array]) -> jax.Array:
    pairs = ([x.view(f"u{x.dtype.itemsize}") for x in xs] for xs in zip(first, moved, strict=True))
    return jnp.stack([(one[:-1] == other[1:]).all() for one, other in pairs]).all()


@functools.partial(jax.jit, compiler_options=devices.STRICT_COMPILER)
def _same_bits_at_both_ends(results: list[jax.Array]) -> jax.Array:
    """On the device, since NoisyGD's results hold all its inputs."""
    ends = ([end.view(f"u{x.dtype.itemsize}") for end in (x[0], x[-1])] for x in results)
    return jnp.stack([(first == last).all() for first, last in ends]).all()


@functools.lru_cache(maxsize=4)
def _public_batches(shape: tuple[int, ...], dtype: np.dtype) -> tuple[jax.Array, jax.Array]:
    """One column, before and after its move."""
    rows = _public_rows((shape[0] + 1, *shape[1:]), dtype)
    with devices.own_settings():
        return devices.split_locally((rows[1:], rows[:-1]))


def _public_rows(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Bytes may be pixels; wider integers may be indices."""
    random = np.random.default_rng(0)
    if dtype.kind in "biu":
        return random.integers(256 if dtype == np.uint8 else 2, size=shape, dtype=dtype)
    return random.random(shape, np.float32).astype(dtype)
