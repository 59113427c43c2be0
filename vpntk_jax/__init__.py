"""Differentially private synthetic images and classifiers, on frozen public models.

The names in `__all__` are the public interface. The submodules are internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vpntk_jax.classifier.diagnosis.bounds import ideal_error
    from vpntk_jax.classifier.diagnosis.collapse import measure_collapse
    from vpntk_jax.commands.audit import audit
    from vpntk_jax.commands.budget import budget
    from vpntk_jax.commands.combine import combine
    from vpntk_jax.commands.diagnose import diagnose
    from vpntk_jax.commands.dp_event import dp_event
    from vpntk_jax.commands.evaluate import evaluate
    from vpntk_jax.commands.export import export
    from vpntk_jax.commands.features import features
    from vpntk_jax.commands.fit import fit
    from vpntk_jax.commands.pack import pack
    from vpntk_jax.commands.predict import predict
    from vpntk_jax.commands.preview import preview
    from vpntk_jax.commands.release import release
    from vpntk_jax.commands.sample import sample
    from vpntk_jax.commands.synthesize import synthesize
    from vpntk_jax.commands.train import train
    from vpntk_jax.core.accountant import Accountant
    from vpntk_jax.core.classifier import ClassifierConfig, combine_classifiers, noisy_gd
    from vpntk_jax.core.dataset import Dataset, open_dataset
    from vpntk_jax.core.evaluation import Evaluation, ScoringConfig, score_classifier, score_samples
    from vpntk_jax.core.export import to_onnx
    from vpntk_jax.core.forecast import plan
    from vpntk_jax.core.pretraining import pretrain_generator
    from vpntk_jax.core.public_data import PublicData
    from vpntk_jax.core.release import ReleaseConfig, make_release
    from vpntk_jax.core.synthesis import (
        Algorithm,
        FitConfig,
        auto_fit,
        draw,
        feature_fit,
        painter_fit,
        pool_fit,
        prompt_fit,
        refiner_fit,
    )
    from vpntk_jax.embedding.ntk import ntk_features
    from vpntk_jax.errors import InputError
    from vpntk_jax.files.classifier import Classifier
    from vpntk_jax.files.release import Release
    from vpntk_jax.models.generators.base import Generator
    from vpntk_jax.privacy.dossier import Dossier
    from vpntk_jax.runtime.cpu import keep_freed_memory

__all__ = [
    "Accountant",
    "Algorithm",
    "Classifier",
    "ClassifierConfig",
    "Dataset",
    "Dossier",
    "Evaluation",
    "FitConfig",
    "Generator",
    "InputError",
    "PublicData",
    "Release",
    "ReleaseConfig",
    "ScoringConfig",
    "audit",
    "auto_fit",
    "budget",
    "combine",
    "combine_classifiers",
    "diagnose",
    "dp_event",
    "draw",
    "evaluate",
    "export",
    "feature_fit",
    "features",
    "fit",
    "ideal_error",
    "keep_freed_memory",
    "make_release",
    "measure_collapse",
    "noisy_gd",
    "ntk_features",
    "open_dataset",
    "pack",
    "painter_fit",
    "plan",
    "pool_fit",
    "predict",
    "pretrain_generator",
    "preview",
    "prompt_fit",
    "refiner_fit",
    "release",
    "sample",
    "score_classifier",
    "score_samples",
    "synthesize",
    "to_onnx",
    "train",
]

# The core. The other names are commands, each in the file of its name.
_HOMES = {
    "Accountant": "core.accountant",
    "Algorithm": "core.synthesis",
    "Classifier": "files.classifier",
    "ClassifierConfig": "core.classifier",
    "Dataset": "core.dataset",
    "Dossier": "privacy.dossier",
    "Evaluation": "core.evaluation",
    "FitConfig": "core.synthesis",
    "Generator": "models.generators.base",
    "InputError": "errors",
    "PublicData": "core.public_data",
    "Release": "files.release",
    "ReleaseConfig": "core.release",
    "ScoringConfig": "core.evaluation",
    "auto_fit": "core.synthesis",
    "combine_classifiers": "core.classifier",
    "draw": "core.synthesis",
    "feature_fit": "core.synthesis",
    "ideal_error": "classifier.diagnosis.bounds",
    "keep_freed_memory": "runtime.cpu",
    "make_release": "core.release",
    "measure_collapse": "classifier.diagnosis.collapse",
    "noisy_gd": "core.classifier",
    "ntk_features": "embedding.ntk",
    "open_dataset": "core.dataset",
    "plan": "core.forecast",
    "painter_fit": "core.synthesis",
    "pool_fit": "core.synthesis",
    "pretrain_generator": "core.pretraining",
    "prompt_fit": "core.synthesis",
    "refiner_fit": "core.synthesis",
    "score_classifier": "core.evaluation",
    "score_samples": "core.evaluation",
    "to_onnx": "core.export",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `vpntk --help` does not wait for JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, f"commands.{name}")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
