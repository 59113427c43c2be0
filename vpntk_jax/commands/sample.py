"""The stage that draws a synthetic data set."""

import logging
import pathlib
from collections.abc import Iterable

import numpy as np

from vpntk_jax.classifier.labeller import Scorer, scorer_of
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_choice, require_integer, require_seed
from vpntk_jax.files import runs
from vpntk_jax.files.prompts import Fitted, load_fitted
from vpntk_jax.files.synthetic_features import FEATURES_FILE, Origin, write_features
from vpntk_jax.models.backbones.loading import NotDownloaded
from vpntk_jax.models.generators.loading import GeneratorSpec, default_generator
from vpntk_jax.presets.quality import quality_named
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress
from vpntk_jax.synthesis import gallery
from vpntk_jax.synthesis.assignment import quotas
from vpntk_jax.synthesis.caching import cached_programs
from vpntk_jax.synthesis.choice import SYNTHESISERS, WITH_STRUCTURE, open_generator
from vpntk_jax.synthesis.protocol import Order
from vpntk_jax.synthesis.reporting import NOTICES, report_on
from vpntk_jax.synthesis.sampling import Sample

_MAX_COUNT = 1_000_000

_log = logging.getLogger(__name__)


@devices.together()
@cached_programs()
def sample(
    run: PathLike,
    *,
    out: PathLike,
    count: int | None = None,
    proportions: str = "balanced",
    seed: int = 0,
    generator: GeneratorSpec | None = None,
    weights: PathLike | None = None,
) -> pathlib.Path:
    """Writes images/CLASS/*.png, labels.csv and grid.png to `out`, and returns the images' folder.

    Feature prompts give features.npz instead. Spends no budget, however many samples it draws.
    Earlier samples in `out` are replaced.

    Args:
      run: a prompts file, or the folder that holds it.
      out: a folder, which may be the run's own.
      count: samples in all; by default that of the quality and the size.
      proportions: "balanced", or "noised" to follow the noised class sizes.
      seed: draws the latents.
      generator: the fit's generator, if that was a `Generator` or its folder has moved.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
    """
    check_sampling(count, proportions, seed)
    fitted = load_fitted(runs.find(run, runs.PROMPTS_FILE))
    synthesiser = SYNTHESISERS[fitted.synthesiser].load(fitted.arrays)
    as_features = synthesiser.gives == "features"
    path = pathlib.Path(out, FEATURES_FILE if as_features else gallery.IMAGES_FOLDER)
    if not devices.is_leader():
        return path
    gallery.require_replaceable(path.parent, as_features)
    wanted = quotas(count or _usual_count(fitted), _shares(fitted, proportions))
    _log.info("Compiling the sampler; its first samples take some seconds")
    scorer = None if as_features else _scorer(fitted, weights)
    with runs.locked(out) as folder:
        runs.require_same_release(folder, fitted.fit["release"], fitted.privacy)
        order = Order(fitted, _source(fitted, generator), scorer, wanted, seed, weights)
        samples = progress(synthesiser.sample(order), "Sampling", int(wanted.sum()))
        runs.write_privacy(folder, fitted.privacy)
        if as_features:
            _write_features(path, fitted, samples)
        else:
            gallery.write_gallery(folder, fitted.classes, samples, synthesiser.gives == "images")
        report_on(folder, fitted, gallery.first_pictures(folder, fitted.classes))
    if fitted.synthesiser in NOTICES:
        _log.warning(NOTICES[fitted.synthesiser])
    return path


def check_sampling(count: int | None, proportions: str, seed: int) -> None:
    if count is not None:
        require_integer("count", count, 1, _MAX_COUNT)
    require_choice("proportions", proportions, ("balanced", "noised"))
    require_seed(seed)


def _usual_count(fitted: Fitted) -> int:
    preset = quality_named(fitted.quality)
    is_refined = fitted.synthesiser in WITH_STRUCTURE
    return (preset.refining(fitted.size) if is_refined else preset.prompting).samples


def _shares(fitted: Fitted, proportions: str) -> np.ndarray:
    if proportions == "balanced":
        return np.ones(fitted.groups)
    if fitted.counts is None:
        raise InputError("these older prompts hold no class sizes; fit them again, which is free")
    return np.maximum(fitted.counts, 1)


def _scorer(fitted: Fitted, weights: PathLike | None) -> Scorer | None:
    try:
        return scorer_of(fitted.labeller, weights) if fitted.labeller else None
    except NotDownloaded as error:  # The prompts alone must be enough to draw samples.
        _log.warning(
            "Samples will keep the class that drew them, which is less accurate: %s", error
        )
        return None


def _source(fitted: Fitted, given: GeneratorSpec | None) -> object:
    """The fit's generator or pool, as it was then."""
    own_names = (fitted.synthesiser, default_generator(fitted.size))
    is_own = fitted.synthesiser in WITH_STRUCTURE and isinstance(given, str) and given in own_names
    spec = fitted.generator if given is None or is_own else given
    source, digest = open_generator(spec, fitted.size, fitted.channels, fitted.groups)
    if fitted.fit.get("generator", fitted.generator) != digest:  # Version 1 has only the name.
        used = fitted.generator or fitted.synthesiser
        raise InputError(f"the fit used another generator: {used}, as it was then")
    return source


def _write_features(path: pathlib.Path, fitted: Fitted, samples: Iterable[Sample]) -> None:
    assert fitted.backbone is not None
    labels, features, *_ = zip(*samples, strict=True)
    gallery.clear(path.parent)
    origin = Origin(fitted.backbone, fitted.size, fitted.channels)
    write_features(path, np.stack(features), np.array(fitted.classes)[list(labels)], origin)
