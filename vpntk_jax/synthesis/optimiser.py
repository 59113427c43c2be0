"""The fit's optimiser: Adam for what is a class's own, and SOAP for what all share."""

import collections
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.synthesis.parameters import Parameters
from vpntk_jax.synthesis.settings import FitSettings

_WARM_UP_STEPS = 20
_LAST_RATE = 0.02  # Of the highest. Above 0, so that steps past the planned ones still learn.
_MOMENTUM = 0.9
_SQUARES_DECAY, _COVARIANCE_DECAY = 0.99, 0.97
_STEPS_BETWEEN_AXES = 10
_LONGEST_SIDE = 300  # Finding a longer side's axes would cost more than the step.
_ROUNDING = 1e-8  # Of the mean square: an axis with less holds only rounding errors.


# Square matrices by their side, each stack in the order of `_sides`. One loop then finds the axes
# of a whole stack, which compiles much faster than a call for each.
_Stacks = dict[int, Float[Array, "matrix side side"]]


class _State(NamedTuple):
    step: Int[Array, ""]
    squares: list[Array]
    covariances: _Stacks
    axes: _Stacks


def usual_optimiser(settings: FitSettings) -> optax.GradientTransformation:
    half = settings.steps // 2
    rise = optax.linear_schedule(1 / _WARM_UP_STEPS, 1, _WARM_UP_STEPS - 1)
    fall = optax.linear_schedule(1, _LAST_RATE, settings.steps - half, transition_begin=half)
    momentum = 0.0 if settings.memory else _MOMENTUM  # Two lags together would oscillate.
    latent = optax.chain(
        optax.scale_by_adam(momentum, _SQUARES_DECAY), optax.scale(settings.latent_learning_rate)
    )
    shared = optax.chain(scale_by_soap(), optax.scale(settings.shared_learning_rate))
    return optax.chain(
        optax.partition({"latent": latent, "shared": shared}, Parameters("latent", "shared")),  # type: ignore[arg-type]
        optax.scale_by_learning_rate(lambda count: rise(count) * fall(count)),
    )


def scale_by_soap() -> optax.GradientTransformation:
    """SOAP (Vyas et al., arXiv 2409.11321) without momentum.

    A layer's channels move together, so a few directions hold most of its prompts' gradients and
    set Adam's pace for all the rest. Along the gradients' principal axes each has its own.
    """

    def init(prompts: optax.Params) -> _State:
        leaves = jax.tree.leaves(prompts)
        counts = collections.Counter(side for x in leaves for side in _sides(x) if side)
        zeros = {side: jnp.zeros((count, side, side)) for side, count in counts.items()}
        squares = [jnp.zeros_like(_as_matrix(x)) for x in leaves]
        return _State(jnp.zeros((), jnp.int32), squares, zeros, jax.tree.map(jnp.copy, zeros))

    def update(gradients: optax.Updates, state: _State, _: object = None) -> tuple:
        leaves, tree = jax.tree.flatten(gradients)
        covariances = jax.tree.map(
            lambda old, new: _COVARIANCE_DECAY * old + new, state.covariances, _products(leaves)
        )
        # The first few gradients span too little for their axes to last.
        due = (state.step % _STEPS_BETWEEN_AXES == 0) | (state.step < 4)
        axes = jax.lax.cond(due, lambda: jax.tree.map(_axes, covariances), lambda: state.axes)
        turns = {side: iter(stack) for side, stack in axes.items()}
        pairs = [
            _scaled(x, squares, state.step, *(next(turns[s]) if s else None for s in _sides(x)))
            for x, squares in zip(leaves, state.squares, strict=True)
        ]
        updates = jax.tree.unflatten(tree, [scaled for scaled, _ in pairs])
        return updates, _State(state.step + 1, [squares for _, squares in pairs], covariances, axes)

    return optax.GradientTransformation(init, update)  # type: ignore[arg-type]


def _axes(stack: Float[Array, "matrix side side"]) -> Float[Array, "matrix side side"]:
    def eigenvectors(matrices: Array) -> Array:
        return jnp.linalg.eigh(matrices)[1]

    # On a CPU a batched call blocks one thread while it waits for the others, so as many calls at
    # once as there are cores wait for ever.
    return jax.lax.platform_dependent(
        stack, cpu=lambda stack: jax.lax.map(eigenvectors, stack), default=eigenvectors
    )


def _as_matrix(array: Array) -> Float[Array, "row column"]:
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)


def _sides(array: Array) -> list[int]:
    """Its rows and its columns, with 0 for a side that is not rotated."""
    return [side * (array.ndim > 1 and side <= _LONGEST_SIDE) for side in _as_matrix(array).shape]


def _products(gradients: list[Array]) -> _Stacks:
    found = collections.defaultdict(list)
    for gradient in gradients:
        matrix = _as_matrix(gradient)
        for side, half in zip(_sides(gradient), (matrix, matrix.T), strict=True):
            if side:
                found[side].append(half @ half.T)
    return {side: jnp.stack(products) for side, products in found.items()}


def _scaled(
    gradient: Array, squares: Array, count: Array, rows: Array | None, columns: Array | None
) -> tuple[Array, Array]:
    matrix = _as_matrix(gradient)
    matrix = matrix if rows is None else rows.T @ matrix
    matrix = matrix if columns is None else matrix @ columns
    squares = _SQUARES_DECAY * squares + (1 - _SQUARES_DECAY) * matrix**2
    unbiased = squares / (1 - _SQUARES_DECAY ** (count + 1))
    matrix *= jax.lax.rsqrt(unbiased + _ROUNDING * unbiased.mean() + 1e-20)
    matrix = matrix if rows is None else rows @ matrix
    matrix = matrix if columns is None else matrix @ columns.T
    return matrix.reshape(gradient.shape), squares
