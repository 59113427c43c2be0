"""Differentially private synthetic images and classifiers, on frozen public models.

The names in `__all__` are the public interface. The submodules are internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vpntk_jax.auditing.audit import audit
    from vpntk_jax.classifier.diagnosis import diagnose
    from vpntk_jax.classifier.stages import predict, train
    from vpntk_jax.embedding.ntk import ntk_features
    from vpntk_jax.errors import InputError
    from vpntk_jax.evaluation.accuracy import evaluate
    from vpntk_jax.generators.base import Generator
    from vpntk_jax.privacy.statement import budget
    from vpntk_jax.synthesis.planning import plan
    from vpntk_jax.synthesis.stages.fit import fit
    from vpntk_jax.synthesis.stages.release import release
    from vpntk_jax.synthesis.stages.sample import sample
    from vpntk_jax.synthesis.stages.synthesize import synthesize

__all__ = [
    "Generator",
    "InputError",
    "audit",
    "budget",
    "diagnose",
    "evaluate",
    "fit",
    "ntk_features",
    "plan",
    "predict",
    "release",
    "sample",
    "synthesize",
    "train",
]

# Imported on first use, so that `vpntk --help` does not wait for JAX.
_HOMES = {
    "Generator": "generators.base",
    "InputError": "errors",
    "audit": "auditing.audit",
    "budget": "privacy.statement",
    "diagnose": "classifier.diagnosis",
    "evaluate": "evaluation.accuracy",
    "fit": "synthesis.stages.fit",
    "ntk_features": "embedding.ntk",
    "plan": "synthesis.planning",
    "predict": "classifier.stages",
    "release": "synthesis.stages.release",
    "sample": "synthesis.stages.sample",
    "synthesize": "synthesis.stages.synthesize",
    "train": "classifier.stages",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
