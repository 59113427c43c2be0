"""A fit as a pure `init` and `step`, and the loop over them."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from vpntk_jax.runtime import devices
from vpntk_jax.synthesis.protocol import FitInfo, FitState, Kernel, Task

_MOST_STEPS_A_CALL = 50  # On an accelerator, where a step is about as short as its dispatch.


@dataclasses.dataclass(frozen=True, eq=False)
class Algorithm:
    """Fits a synthesiser to a release. `init` and `step` are pure, and work under `jax.jit` and
    `jax.lax.scan`. Nothing here sees sensitive data, so all that it gives may be published."""

    task: Task
    kernel: Kernel

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.releases.classes

    @property
    def steps(self) -> int:
        """The planned length, over which the synthesiser's own optimiser lowers its rate."""
        return self.task.settings.steps

    def init(self, key: Array) -> FitState:
        return _init(self.kernel, key)

    def step(self, key: Array, state: FitState) -> tuple[FitState, FitInfo]:
        """The step's number is folded into `key`, so one key may serve a whole fit."""
        return _step(self.kernel, key, state)

    def run(self, key: Array) -> tuple[FitState, Float[np.ndarray, "step"]]:
        """`init` and all planned steps, in the fastest way. Returns the state and the losses."""
        state, losses = self.init(key), []
        for later, part in self.stretches(key, state):
            state = later
            losses.append(part)
        return state, np.concatenate(losses)

    def stretches(
        self, key: Array, state: FitState
    ) -> Iterator[tuple[FitState, Float[Array, "step"]]]:
        """The state and the losses after each call, to the planned length. Each state is used up
        by the next call. An accelerator is never waited for until it has its next call."""
        first, last = int(state.step), self.steps
        kernel, state = devices.on_every_device(jax.device_put((self.kernel, state)))
        leaves, tree = jax.tree.flatten(kernel)  # Once: modules are slow to flatten.
        length, losses = steps_a_call(last), None
        for done in range(first, last, length):
            earlier, (state, losses) = losses, _stretch(leaves, key, state, tree, length, last)
            jax.block_until_ready(losses if length == 1 else earlier)
            yield state, losses if done + length <= last else losses[: last - done]


def steps_a_call(steps: int) -> int:
    """Nearly a divisor of `steps`. A CPU runs convolutions more slowly inside a loop."""
    if jax.default_backend() == "cpu":
        return 1
    return math.ceil(steps / math.ceil(steps / _MOST_STEPS_A_CALL))


@jax.jit
def _init(kernel: Kernel, key: Array) -> FitState:
    return jax.tree.map(jnp.copy, kernel.init(key))  # A state is donated, and the kernel is not.


def _advanced(kernel: Kernel, key: Array, state: FitState) -> tuple[FitState, FitInfo]:
    return kernel.step(jax.random.fold_in(key, state.step), state)


_step = jax.jit(_advanced)


@functools.partial(jax.jit, static_argnames=("tree", "length", "last"), donate_argnames="state")
def _stretch(
    leaves: list[Array], key: Array, state: FitState, tree: Any, length: int, last: int
) -> tuple[FitState, Float[Array, "step"]]:
    kernel = jax.tree.unflatten(tree, leaves)
    if length == 1:
        state, info = _advanced(kernel, key, state)
        return devices.on_every_device((state, info.loss[None]))

    def step(state: FitState, _: None) -> tuple[FitState, Array]:
        # Steps past the last are discarded, which is cheaper than compiling a shorter loop.
        after, info = _advanced(kernel, key, state)
        return optax.tree.where(state.step < last, after, state), info.loss

    return devices.on_every_device(jax.lax.scan(step, state, length=length))
