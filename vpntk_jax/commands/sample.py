"""The stage that draws a synthetic data set."""

import logging
import pathlib
from collections.abc import Iterable

import numpy as np

from vpntk_jax.commands.fit_report import NOTICES, announce, report_on
from vpntk_jax.core.sampling import (
    GeneratorSpec,
    check_sampling,
    first_kept,
    judged,
    order_for,
    sampler_of,
    source_of,
)
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import gallery, runs
from vpntk_jax.files.compiled import cached_programs
from vpntk_jax.files.prompts import Fitted, load_fitted
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.files.synthetic_features import FEATURES_FILE, Origin, write_features
from vpntk_jax.reports.card import remove_card
from vpntk_jax.reports.verdict import Verdict
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress

_log = logging.getLogger(__name__)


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
    return sample_and_judge(run, out, count, proportions, seed, generator, weights)[0]


@devices.together()
@cached_programs()
def sample_and_judge(
    run: PathLike,
    out: PathLike,
    count: int | None,
    proportions: str,
    seed: int,
    generator: GeneratorSpec | None,
    weights: PathLike | None,
) -> tuple[pathlib.Path, Verdict | None]:
    check_sampling(count, proportions, seed)
    fitted = load_fitted(runs.find(run, runs.PROMPTS_FILE))
    synthesiser = sampler_of(fitted)
    as_features = synthesiser.gives == "features"
    path = pathlib.Path(out, FEATURES_FILE if as_features else gallery.IMAGES_FOLDER)
    if not devices.is_leader():
        return path, None
    runs.claim_run(out)
    order = order_for(fitted, source_of(fitted, generator), count, proportions, seed, weights)
    _log.info("Compiling the sampler; its first samples take some seconds")
    with runs.locked(out) as folder:
        runs.require_same_release(folder, fitted.fit["release"], fitted.privacy)
        kept: list[Sample] = []
        samples = progress(synthesiser.sample(order), "Sampling", int(order.wanted.sum()))
        samples = first_kept(samples, fitted.groups, kept)
        runs.write_privacy(folder, fitted.privacy)
        if as_features:
            _write_features(path, fitted, samples)
        else:
            gallery.write_gallery(folder, fitted.classes, samples, synthesiser.gives == "images")
        remove_card(folder)
        verdict = judged(order, kept)
        report_on(folder, fitted, verdict, gallery.first_pictures(folder, fitted.classes))
    announce(verdict)
    if fitted.synthesiser in NOTICES:
        _log.warning(NOTICES[fitted.synthesiser])
    return path, verdict


def _write_features(path: pathlib.Path, fitted: Fitted, samples: Iterable[Sample]) -> None:
    assert fitted.backbone is not None
    labels, features, *_ = zip(*samples, strict=True)
    gallery.clear(path.parent)
    origin = Origin(fitted.backbone, fitted.size, fitted.channels)
    write_features(path, np.stack(features), np.array(fitted.classes)[list(labels)], origin)
