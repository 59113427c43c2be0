"""The commands: which flags each takes, the call that it makes, and what it then says."""

import dataclasses
from collections.abc import Callable
from typing import Any

import vpntk_jax

_READING = ("value_range", "skip_unreadable")
_RELEASING = ("delta", "classes", "channels", "quality", "seed", "backbone", "weights", "ntk")
_EXTRACTING = ("backbone", "input_size", "weights")
_REMEDIES = ("centre", "pca", "public_data", "reweight")


@dataclasses.dataclass(frozen=True)
class Command:
    summary: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    run: Callable[..., str]


def _evaluate(**given: Any) -> str:
    scores = vpntk_jax.evaluate(**given)
    return (
        f"Accuracy on real images (not private): {scores['accuracy']:.1%}, "
        f"balanced {scores['balanced_accuracy']:.1%}"
    )


def _diagnose(**given: Any) -> str:
    diagnosis = vpntk_jax.diagnose(**given)
    return "\n".join([diagnosis["notice"], *diagnosis["recommendation"]])


COMMANDS = {
    "synthesize": Command(
        "Make private synthetic images: release, fit and sample in one go.",
        ("data", "epsilon", "out"),
        ("steps", "count", *_RELEASING, *_READING),
        lambda **given: f"Wrote {vpntk_jax.synthesize(**given)}",
    ),
    "release": Command(
        "Spend the budget on one release from the private images.",
        ("data", "epsilon", "out"),
        (*_RELEASING, *_READING),
        lambda **given: f"Wrote {vpntk_jax.release(**given)}",
    ),
    "fit": Command(
        "Fit prompts to a release. Reads no private data.",
        ("release", "out"),
        ("steps", "seed", "weights", "ntk"),
        lambda **given: f"Wrote {vpntk_jax.fit(**given)}",
    ),
    "sample": Command(
        "Draw images from fitted prompts. Reads no private data.",
        ("run", "out"),
        ("count", "seed"),
        lambda **given: f"Wrote {vpntk_jax.sample(**given)}",
    ),
    "evaluate": Command(
        "Train a CNN on synthetic images and score it on real ones. Not private.",
        ("synthetic", "real", "out"),
        ("quality", "steps", "seed", *_READING),
        _evaluate,
    ),
    "train": Command(
        "Spend --epsilon or --rho on a private classifier.",
        ("data", "out"),
        ("epsilon", "rho", "delta", "classes", *_EXTRACTING, *_REMEDIES, *_READING),
        lambda **given: f"Wrote {vpntk_jax.train(**given)}",
    ),
    "predict": Command(
        "Label images with a classifier.",
        ("model", "data", "out"),
        ("backbone", "weights", *_READING),
        lambda **given: f"Wrote {len(vpntk_jax.predict(**given))} predictions to {given['out']}",
    ),
    "diagnose": Command(
        "Forecast, from public data, how well a backbone will serve (at epsilon 1 by default). "
        "Not private.",
        ("data", "out"),
        ("epsilon", "delta", "examples", "seed", *_EXTRACTING, *_READING),
        _diagnose,
    ),
}
