"""The main job's three stages, each from files to files, and the three in one call."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence

import numpy as np

from vpntk_jax import runs, storage
from vpntk_jax.backbones.loading import load_backbone, nearest_input_size, reload_backbone
from vpntk_jax.data.classes import choose_classes
from vpntk_jax.data.sources import Data, open_images
from vpntk_jax.embedding.embedder import Embedder
from vpntk_jax.embedding.ntk import NTK_METHODS
from vpntk_jax.embedding.release import EmbeddingSettings, Release, read_release, save_release
from vpntk_jax.embedding.releasing import make_release
from vpntk_jax.errors import listed, require_choice, require_integer, require_seed
from vpntk_jax.generators.loading import DEFAULT_GENERATOR, load_generator
from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.budget import DEFAULT_DELTA, make_budget
from vpntk_jax.privacy.report import describe
from vpntk_jax.progress import progress
from vpntk_jax.quality import quality_named
from vpntk_jax.storage import PathLike
from vpntk_jax.synthesis import gallery
from vpntk_jax.synthesis.fitting import FitSettings, Problem
from vpntk_jax.synthesis.loss import smallest_useful_class, targets_of
from vpntk_jax.synthesis.prompts import FittedPrompts, load_prompts, save_prompts
from vpntk_jax.synthesis.resuming import CHECKPOINT_FILE, run_fit
from vpntk_jax.synthesis.sampling import class_samples, public_samples

_MAX_STEPS = 1_000_000
_MAX_COUNT = 1_000_000

_log = logging.getLogger(__name__)


def synthesize(
    data: Data,
    *,
    epsilon: float,
    out: PathLike,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    channels: int = 3,
    quality: str = "fast",
    steps: int | None = None,
    count: int | None = None,
    seed: int = 0,
    backbone: str = "resnet18",
    weights: PathLike | None = None,
    ntk: str = "fast",
    value_range: tuple[float, float] | None = None,
    skip_unreadable: bool = False,
) -> pathlib.Path:
    """Runs `release`, `fit` and `sample` into the folder `out`, and returns the images' folder.

    The arguments are theirs. All are checked before any budget is spent.
    """
    _check_fit(steps, ntk, seed)
    _check_sample(count, seed, pathlib.Path(out))
    released = release(
        data,
        epsilon=epsilon,
        out=out,
        delta=delta,
        classes=classes,
        channels=channels,
        quality=quality,
        seed=seed,
        backbone=backbone,
        weights=weights,
        ntk=ntk,
        value_range=value_range,
        skip_unreadable=skip_unreadable,
    )
    fitted = fit(released, out=out, steps=steps, seed=seed, weights=weights, ntk=ntk)
    return sample(fitted, out=out, count=count, seed=seed)


def release(
    data: Data,
    *,
    epsilon: float,
    out: PathLike,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    channels: int = 3,
    quality: str = "fast",
    seed: int = 0,
    backbone: str = "resnet18",
    weights: PathLike | None = None,
    ntk: str = "fast",
    value_range: tuple[float, float] | None = None,
    skip_unreadable: bool = False,
) -> pathlib.Path:
    """Spends (ε, δ) on one release, writes it and privacy.json to `out`, and returns its path.

    The guarantee is for adding or removing one image, given the list of classes. If `out` holds
    a release with the same settings, that one is kept and nothing is spent.

    Args:
      data: a folder of class folders, an .npz with `images` and `labels`, or that pair of arrays.
      epsilon: the privacy budget.
      out: a folder, all of which may be published.
      delta: the chance that the guarantee fails; keep it below one over the data's size.
      classes: the public list of classes. Without it, the data's labels are published un-noised.
      channels: 3 for colour, 1 for grey.
      quality: "fast" or "standard".
      seed: draws the random network. It never reaches the privacy noise.
      backbone: "resnet18", "resnet50", "vit_b16" or "dinov2_small".
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      ntk: "fast", or "autodiff" for `vmap(grad)`; both give the same sums.
      value_range: of an array's values; by default (0, 255) for integers and (0, 1) for floats.
      skip_unreadable: leave out files that cannot be decoded, instead of refusing them.
    """
    budget, preset = make_budget(epsilon=epsilon, delta=delta), quality_named(quality)
    require_choice("channels", channels, (1, 3))
    require_choice("ntk", ntk, NTK_METHODS)
    require_seed(seed)
    source = open_images(data, value_range=value_range, skip_unreadable=skip_unreadable)
    runs.keep_apart(data, out)
    chosen = choose_classes(source.labels, classes)
    input_size = nearest_input_size(backbone, preset.backbone_input)
    model, identity = load_backbone(backbone, input_size, weights)
    generator = load_generator()
    settings = EmbeddingSettings(
        quality=quality,
        size=generator.size,
        channels=int(channels),
        whole_units=preset.whole_units,
        texture_units=preset.texture_units,
        weight_scale=preset.weight_scale,
        seed=int(seed),
    )
    with runs.locked(out) as folder:
        path = folder / runs.RELEASE_FILE
        if path.exists():
            made = read_release(storage.load(path, "release"))
            runs.reuse(
                path,
                vars(made) | vars(made.settings) | made.privacy,
                {"epsilon": budget.epsilon, "delta": budget.delta, "classes": chosen.names}
                | {"channels": channels, "quality": quality, "seed": seed, "backbone": identity},
            )
        else:
            runs.require_unspent(folder)
            made = make_release(
                source,
                chosen,
                Accountant(budget),
                settings=settings,
                backbone=model,
                identity=identity,
                public_pixels=public_samples(generator, settings.channels),
                ntk=ntk,
            )
            save_release(path, made)
        runs.write_privacy(folder, made.privacy)
    _log.info("Release: %s", describe(made.privacy))
    return path


def fit(
    release: PathLike,
    *,
    out: PathLike,
    steps: int | None = None,
    seed: int = 0,
    weights: PathLike | None = None,
    ntk: str = "fast",
) -> pathlib.Path:
    """Fits prompts to a release, writes them to the folder `out`, and returns their path.

    Reads no private data and spends no budget. A killed fit resumes from its checkpoint.

    Args:
      release: a release's file or folder.
      out: a folder, which may be the release's own.
      steps: the length of the fit; by default that of the release's quality.
      seed: draws the latents.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      ntk: "fast", or "autodiff" for `vmap(grad)`.
    """
    _check_fit(steps, ntk, seed)
    stored = storage.load(runs.find(release, runs.RELEASE_FILE), "release")
    released = read_release(stored)
    preset, channels = quality_named(released.settings.quality), released.settings.channels
    steps = int(steps or preset.steps)
    haste = float(np.clip((preset.steps / steps) ** 0.5, 1, 2))  # A short fit needs longer steps.
    settings = FitSettings(
        steps=steps,
        classes_per_step=preset.classes_per_step,
        images_per_step=preset.images_per_step,
        latent_step_size=haste * preset.latent_step_size,
        shared_step_size=haste * preset.shared_step_size,
        ntk=ntk,
        seed=int(seed),
    )
    identity = dataclasses.asdict(settings) | {"release": stored.checksum}
    backbone = reload_backbone(released.backbone, weights)
    with runs.locked(out) as folder:
        runs.require_same_release(folder, stored.checksum, released.privacy)
        path = folder / runs.PROMPTS_FILE
        if path.exists() and load_prompts(path).fit == identity:
            _log.info("Reusing %s, which has these settings", path)
            return path
        _warn_about_small_classes(released)
        embedder = Embedder(backbone, released.statistics, released.networks)
        problem = Problem(load_generator(), embedder, targets_of(released))
        state = run_fit(problem, settings, channels, folder / CHECKPOINT_FILE, identity)
        fitted = FittedPrompts(
            prompts=state.prompts,
            generator=DEFAULT_GENERATOR,
            classes=released.classes,
            channels=channels,
            quality=released.settings.quality,
            privacy=released.privacy,
            fit=identity,
            losses=state.losses,
        )
        runs.write_privacy(folder, released.privacy)
        save_prompts(path, fitted)
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return path


def sample(
    run: PathLike, *, out: PathLike, count: int | None = None, seed: int = 0
) -> pathlib.Path:
    """Writes images/CLASS/*.png and grid.png to the folder `out`, and returns the images' folder.

    Spends no budget, however many images it draws. Earlier samples in `out` are replaced.

    Args:
      run: a prompts file, or the folder that holds it.
      out: a folder, which may be the run's own.
      count: images in all, spread evenly over the classes; by default that of the quality.
      seed: draws the latents.
    """
    _check_sample(count, seed, pathlib.Path(out))
    fitted = load_prompts(runs.find(run, runs.PROMPTS_FILE))
    count = count or quality_named(fitted.quality).samples
    samples = class_samples(load_generator(fitted.generator), fitted, count, seed)
    with runs.locked(out) as folder:
        runs.require_same_release(folder, fitted.fit["release"], fitted.privacy)
        runs.write_privacy(folder, fitted.privacy)
        gallery.write_gallery(folder, fitted.classes, progress(samples, "Sampling", count))
    return folder / gallery.IMAGES_FOLDER


def _check_fit(steps: int | None, ntk: str, seed: int) -> None:
    if steps is not None:
        require_integer("steps", steps, 1, _MAX_STEPS)
    require_choice("ntk", ntk, NTK_METHODS)
    require_seed(seed)


def _check_sample(count: int | None, seed: int, out: pathlib.Path) -> None:
    if count is not None:
        require_integer("count", count, 1, _MAX_COUNT)
    require_seed(seed)
    gallery.require_replaceable(out)


def _warn_about_small_classes(released: Release) -> None:
    smallest = smallest_useful_class(released)
    small = [released.classes[i] for i in np.flatnonzero(released.counts < smallest)]
    if small:
        _log.warning(
            "By their noised counts these classes have under %.0f images, too few for this "
            "epsilon, and their samples will be poor: %s",
            smallest,
            listed(small),
        )
