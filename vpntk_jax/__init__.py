"""Differentially private synthetic images and classifiers, on frozen public models.

The names in `__all__` are the public interface. The submodules are internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vpntk_jax.classifier.diagnosis import diagnose
    from vpntk_jax.classifier.stages import predict, train
    from vpntk_jax.embedding.ntk import ntk_features
    from vpntk_jax.errors import InputError
    from vpntk_jax.evaluation.accuracy import evaluate
    from vpntk_jax.synthesis.stages import fit, release, sample, synthesize

__all__ = [
    "InputError",
    "diagnose",
    "evaluate",
    "fit",
    "ntk_features",
    "predict",
    "release",
    "sample",
    "synthesize",
    "train",
]

# Imported on first use, so that `vpntk --help` does not wait for JAX.
_HOMES = {
    "InputError": "errors",
    "diagnose": "classifier.diagnosis",
    "evaluate": "evaluation.accuracy",
    "fit": "synthesis.stages",
    "ntk_features": "embedding.ntk",
    "predict": "classifier.stages",
    "release": "synthesis.stages",
    "sample": "synthesis.stages",
    "synthesize": "synthesis.stages",
    "train": "classifier.stages",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
