"""The painter's optimiser: Muon for its convolutions, and Adam for the rest."""

import functools

import jax
import optax

from vpntk_jax.synthesis.parameters import Parameters

_WARM_UP_STEPS, _LAST_RATE = 20, 0.02
_MOMENTUM = 0.5  # Low, since the loss remembers recent images, and two long lags would oscillate.
_SQUARES_DECAY = 0.95
_ADAM_RATE = 0.15  # Of Muon's.
_NEWTON_STEPS = 4


@functools.cache  # Equal optimisers share one compiled step.
def muon(steps: int, rate: float) -> optax.GradientTransformation:
    held = steps // 8  # Detail forms only as the rate falls.
    rise = optax.linear_schedule(1 / _WARM_UP_STEPS, 1, _WARM_UP_STEPS - 1)
    fall = optax.linear_schedule(rate, rate * _LAST_RATE, steps - held, transition_begin=held)
    parts = {
        "kernel": optax.contrib.scale_by_muon(
            ns_steps=_NEWTON_STEPS,
            beta=_MOMENTUM,
            nesterov=False,
            weight_dimension_numbers=functools.partial(
                jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers()
            ),
        ),
        "rest": optax.chain(
            optax.scale_by_adam(_MOMENTUM, _SQUARES_DECAY), optax.scale(_ADAM_RATE)
        ),
    }
    return optax.chain(
        optax.partition(parts, _kinds),  # type: ignore[arg-type]
        optax.scale_by_learning_rate(lambda count: rise(count) * fall(count)),
    )


def _kinds(trained: Parameters) -> Parameters:
    kinds = {name: "kernel" if name.endswith(".kernel") else "rest" for name in trained.shared}
    return Parameters({}, kinds)  # type: ignore[arg-type]
