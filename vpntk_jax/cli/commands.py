"""The commands. Each calls the library function of its name, whose arguments are its flags."""

import dataclasses
from collections.abc import Callable
from typing import Any

from vpntk_jax.cli import messages

# For the binary alone: a program calls `jax.distributed.initialize` itself.
HOST_FLAGS = ("distributed", "coordinator", "processes", "process_id")

_TABLE = ("labels", "file_column", "label_column")
_READING = (*_TABLE, "split", "label_key", "tfds_dir", "task", "value_range", "skip_unreadable")
_PRIVACY = ("delta", "classes", "neighbours", "person_column", "person_pattern", "ledger")
_HOLDOUT = ("holdout", "holdout_labels")
_RELEASING = ("quality", "size", "channels", *_PRIVACY, "method", "backbone")
_FITTING = (
    "generator",
    "steps",
    "images_per_step",
    "site",
    "mapping",
    "loss",
    "kappa",
    "eta",
    "alpha",
)
_EVERY_STAGE = ("seed", "weights")
_EXTRACTING = ("backbone", "input_size", "weights")
_REMEDIES = ("centre", "pca", "public_data", "reweight")


@dataclasses.dataclass(frozen=True)
class Command:
    summary: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    message: Callable[[Any], str] = messages.wrote


COMMANDS = {
    "plan": Command(
        "Forecast noise, release size and time. Reads no data.",
        ("classes", "per_class", "epsilon"),
        ("delta", "quality", "size", "channels", "neighbours"),
        messages.forecast,
    ),
    "synthesize": Command(
        "Make private synthetic images: release, fit and sample in one go.",
        ("data", "epsilon", "out"),
        (
            *("count", "proportions", *_RELEASING, *_HOLDOUT, *_READING),
            *(*_FITTING, "ntk", *_EVERY_STAGE, *HOST_FLAGS),
        ),
    ),
    "release": Command(
        "Spend the budget on one release from the private images.",
        ("data", "epsilon", "out"),
        (*_RELEASING, *_READING, "ntk", *_EVERY_STAGE, *HOST_FLAGS),
    ),
    "fit": Command(
        "Fit prompts to a release. Reads no private data.",
        ("release", "out"),
        (*_FITTING, "ntk", *_EVERY_STAGE, *HOST_FLAGS),
    ),
    "sample": Command(
        "Draw images from fitted prompts. Reads no private data.",
        ("run", "out"),
        ("count", "proportions", "generator", *_EVERY_STAGE),
    ),
    "evaluate": Command(
        "Train a classifier on synthetic images and score it on real ones. Not private.",
        ("synthetic", "real", "out"),
        (
            "protocol",
            "quality",
            "steps",
            "size",
            "probe_images",
            "backbone",
            *_EVERY_STAGE,
            *_READING,
        ),
        messages.scores,
    ),
    "diagnose": Command(
        "Forecast from public data how well a backbone will serve a classifier. Not private.",
        ("data", "out"),
        ("epsilon", "delta", "examples", "seed", *_EXTRACTING, *_READING),
        messages.diagnosis,
    ),
    "train": Command(
        "Spend --epsilon or --rho on a private classifier.",
        ("data", "out"),
        ("epsilon", "rho", *_PRIVACY, *_HOLDOUT, *_EXTRACTING, *_REMEDIES, *_READING, *HOST_FLAGS),
    ),
    "predict": Command(
        "Label images with a classifier.",
        ("model", "data", "out"),
        ("backbone", "weights", *_READING),
        messages.predicted,
    ),
    "budget": Command(
        "Create or show a --ledger, check a --run's claim, or convert --epsilon, --rho or --sigma.",
        (),
        (
            "ledger",
            "total_epsilon",
            "unit",
            "neighbours",
            "run",
            "epsilon",
            "rho",
            "sigma",
            "delta",
        ),
        messages.budget,
    ),
    "audit": Command(
        "Attack the mechanisms with canaries, for a lower bound on epsilon. Reads no data.",
        (),
        ("epsilon", "delta", "neighbours", "trials", "confidence"),
        messages.audit,
    ),
}
