"""The stage that fits a synthesiser to a release."""

import dataclasses
import logging
import pathlib
from typing import Any, Unpack

from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import runs
from vpntk_jax.files.prompts import Fitted, load_fitted, save_fitted
from vpntk_jax.files.release import read_release
from vpntk_jax.models.generators import loading
from vpntk_jax.models.generators.loading import GeneratorSpec
from vpntk_jax.presets.quality import QUALITIES, steps_before_noise
from vpntk_jax.reports import cautions
from vpntk_jax.runtime import devices
from vpntk_jax.synthesis.caching import cached_programs
from vpntk_jax.synthesis.choice import (
    SYNTHESISERS,
    WITH_STRUCTURE,
    choose,
    open_generator,
    require_suited,
)
from vpntk_jax.synthesis.protocol import Losses, Task
from vpntk_jax.synthesis.reporting import explanation, report_on
from vpntk_jax.synthesis.resuming import CHECKPOINT_FILES
from vpntk_jax.synthesis.settings import Tuning, fit_settings

_log = logging.getLogger(__name__)


@cached_programs()
def fit(
    release: PathLike,
    *,
    out: PathLike,
    generator: GeneratorSpec | None = None,
    steps: int | None = None,
    seed: int = 0,
    weights: PathLike | None = None,
    ntk: str | None = None,
    **tuning: Unpack[Tuning],
) -> pathlib.Path:
    """Fits a synthesiser to a release, writes it to the folder `out`, and returns its path.

    Reads no sensitive data and spends no budget. A killed fit resumes from its checkpoint.

    Args:
      release: a release's file or folder.
      out: a folder, which may be the release's own.
      generator: "structure" for the release's layouts and a refiner; "plain32" or "instance64" for
        a prompted generator; "both"; "pool:FOLDER" of public images; "icgan:FOLDER"; the folder of
        a pretrained generator; or a `Generator`. By default the release decides.
      steps: the length of the fit; by default that of the release's quality, or less if its
        classes are small for its noise, which a longer fit would learn.
      seed: draws the latents, the label mapping and the refiner's first weights.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      ntk: "fast", or "autodiff" for `vmap(grad)`.
      **tuning: `images_per_step`; and `site`, `mapping`, `loss`, `kappa`, `eta` and `alpha`, which
        docs/paper.md describes.
    """
    stored = storage.load(runs.find(release, runs.RELEASE_FILE), "release")
    released = read_release(stored)
    embedding, preset = released.settings, QUALITIES[released.settings.quality]
    allowed = steps_before_noise(released.counts, released.privacy.smallest_useful_class)
    prompting, refining = (
        fit_settings(embedding, effort, steps, seed, ntk, tuning, allowed)
        for effort in (preset.prompting, preset.refining(embedding.size))
    )
    kind, spec, reason = choice = choose(embedding, released.layout, generator, tuning)
    require_suited(choice, released.multi_label)
    source, digest = open_generator(spec, embedding.size, embedding.channels, len(released.counts))
    identity: dict[str, Any] = dataclasses.asdict(refining if kind in WITH_STRUCTURE else prompting)
    identity |= {"release": stored.checksum, "generator": digest}
    if kind == "both":
        identity["prompting"] = dataclasses.asdict(prompting)
    with runs.locked(out) as folder:
        runs.require_same_release(folder, stored.checksum, released.privacy)
        path = folder / runs.PROMPTS_FILE
        if path.exists() and load_fitted(path).fit == identity:
            _log.info("Reusing %s, which has these settings", path)
            return path
        devices.wait_for_every_host()  # Or a slow host could find the leader's new prompts above.
        _log.info("%s", explanation(kind, reason))
        task = Task(
            release=released,
            source=source,
            prompting=prompting,
            refining=refining,
            weights=weights,
            folder=folder,
            identity=identity,
        )
        synthesiser, losses = SYNTHESISERS[kind].fit(task)
        if devices.is_leader():
            name = None if spec is None else loading.name_of(spec)
            _finish(
                task,
                losses,
                synthesiser=kind,
                arrays=synthesiser.store(),
                reason=reason,
                generator=name,
            )
        devices.wait_for_every_host()
    return path


def _finish(task: Task, losses: Losses, **made: Any) -> None:
    released = task.release
    fitted = Fitted(
        **made,
        classes=released.classes,
        multi_label=released.multi_label,
        preparation=released.preparation,
        size=released.settings.size,
        channels=released.settings.channels,
        quality=released.settings.quality,
        privacy=released.privacy,
        fit=task.identity,
        losses=losses,
        counts=released.counts,
        backbone=released.backbone,
        labeller=released.labeller,
    )
    runs.write_privacy(task.folder, released.privacy)
    save_fitted(task.folder / runs.PROMPTS_FILE, fitted)
    for name in CHECKPOINT_FILES.values():
        (task.folder / name).unlink(missing_ok=True)
    report_on(task.folder, fitted)
    for caution in cautions.about_fit(losses, released.privacy, released.counts):
        _log.warning(caution)
