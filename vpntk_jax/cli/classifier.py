"""The classifier's commands."""

from typing import Any

from vpntk_jax.cli.backbones import EXTRACTING
from vpntk_jax.cli.base import LIST, NUMBER, SWITCH, TEXT, WHOLE, Command, Flag, Result
from vpntk_jax.cli.dossier import DOSSIER
from vpntk_jax.cli.privacy import HOLDOUT, HOST_FLAGS, PRIVACY
from vpntk_jax.cli.reading import READING

FLAGS: dict[str, Flag] = {
    "balanced": (SWITCH, "Decide as if all classes were equally common, by their noised counts."),
    "centre": (SWITCH, "Subtract the features' noised mean (default); --nocentre does not."),
    "examples": (WHOLE, "The size of the sensitive data to forecast for (default: as --data)."),
    "groups": (LIST, "The values of the holdout's --group_column to score apart; published."),
    "maps": (TEXT, "A folder for pictures of where the model looked. They are sensitive."),
    "model": (TEXT, "The folder that `train` wrote, or its classifier.safetensors."),
    "pca": (WHOLE, "Keep this many components, fitted on --public_data or else with noise."),
    "positive": (TEXT, "The class for --sensitivity (default: of two, the one not called normal)."),
    "probabilities": (SWITCH, "Add a column p_CLASS for each class."),
    "public_data": (TEXT, "Public images or features for the PCA (default: 64 components)."),
    "reweight": (SWITCH, "Weight classes equally (default: where their sizes differ much)."),
    "sensitivity": (NUMBER, "Set the threshold so that this share of cases is found, as 0.95."),
}
QUALITY: dict[str, Flag] = {
    "quality": (TEXT, "fast (default), or best, which takes about three times as long.")
}
_REMEDIES = ("centre", "pca", "public_data", "reweight")


def _diagnosis(result: Result) -> str:
    return "\n".join([result["notice"], *result["recommendation"]])


def _predicted(predictions: list[Any]) -> str:
    return f"Wrote {len(predictions)} predictions"


COMMANDS: dict[str, Command] = {
    "diagnose": Command(
        "Forecast from public data how well a backbone will serve a classifier. Sensitive output.",
        ("data", "out"),
        ("epsilon", "delta", "examples", "seed", "quality", *EXTRACTING, *READING),
        _diagnosis,
        QUALITY,
    ),
    "train": Command(
        "Spend --epsilon or --rho on a publishable classifier.",
        ("data", "out"),
        (
            *("epsilon", "rho", "quality", "sensitivity", "positive", *PRIVACY),
            *(*HOLDOUT, "group_column", "groups"),
            *(*EXTRACTING, *_REMEDIES, *READING, *HOST_FLAGS),
        ),
        own_flags=QUALITY,
    ),
    "combine": Command(
        "Make one classifier of several sites' or quarters'. Spends nothing.",
        ("model", "out"),
        ("disjoint", *DOSSIER),
        own_flags={"model": (LIST, "The folders that `train` wrote at each site: a/,b/,c/.")},
    ),
    "predict": Command(
        "Label images with a classifier.",
        ("model", "data", "out"),
        ("probabilities", "maps", "balanced", "backbone", "weights", *READING),
        _predicted,
    ),
}
