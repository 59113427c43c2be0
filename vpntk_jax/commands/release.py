"""The stage that reads the sensitive images and spends the budget."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence
from typing import Unpack

from vpntk_jax.boundary.examples import PrivateData, private_data
from vpntk_jax.boundary.holdout import Holdout
from vpntk_jax.boundary.release import Loaded, make_release
from vpntk_jax.boundary.spending import spend
from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.embedding.ntk import NTK_METHODS
from vpntk_jax.embedding.settings import EmbeddingSettings, checked_values, embedding_settings
from vpntk_jax.errors import require_choice
from vpntk_jax.files import runs
from vpntk_jax.files.release import encode_release, read_release
from vpntk_jax.models.backbones.loading import load_backbone, nearest_input_size
from vpntk_jax.models.generators.loading import default_generator, load_generator
from vpntk_jax.presets.methods import method_named
from vpntk_jax.presets.quality import quality_named
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import DEFAULT_DELTA, Budget, make_budget
from vpntk_jax.reports import cautions
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import REPORT_FILE, write_report
from vpntk_jax.runtime import devices
from vpntk_jax.synthesis.prompts.mapping import public_samples

_log = logging.getLogger(__name__)


def release(
    data: Data,
    *,
    epsilon: float,
    out: PathLike,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    channels: int = 3,
    size: int = 32,
    quality: str = "fast",
    method: str = "default",
    neighbours: str | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    ledger: PathLike | None = None,
    seed: int = 0,
    backbone: str = "resnet18",
    weights: PathLike | None = None,
    ntk: str | None = None,
    note: str | None = None,
    **reading: Unpack[Reading],
) -> pathlib.Path:
    """Spends (ε, δ) on one release, writes it and privacy.json to `out`, and returns its path.

    The guarantee is for one image, or one person, given the list of classes. If `out` holds a
    release with the same settings, that one is kept and nothing is spent.

    Args:
      data: a folder, an .npz with `images` and `labels`, that pair of arrays, or "tfds:NAME".
      epsilon: the privacy budget.
      out: a folder, all of which may be published.
      delta: the chance that the guarantee fails; keep it below one over the data's size.
      classes: the public list of classes. Without it, the data's labels are published un-noised.
      channels: 3 for colour, 1 for grey.
      size: the side of the synthetic images: 32, 64, 128 or 256.
      quality: "fast", "standard" or "best".
      method: "default"; "paper" for VP-NTK as published; or the baselines "dp_ntk" and "dp_merf".
      neighbours: "add_remove" or "replace_one"; by default the method's.
      person_column: protects whole persons, named by this column, TFDS feature or .npz array.
      person_pattern: the same, named by the first group of this regular expression in file names.
      ledger: a ledger's file, which is charged, and refuses what it cannot afford.
      seed: draws the random network. It never reaches the privacy noise.
      backbone: "resnet18", "resnet50", "vit_b16" or "dinov2_small".
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      ntk: "fast", or "autodiff" for `vmap(grad)`; both give the same sums.
      note: a remark for the ledger's entry.
      **reading: how to read `data`; see docs/data.md.
    """
    settings = embedding_settings(quality, method, size, channels, seed)
    source = open_images(data, person_column, **reading)
    private = private_data(source, classes, person_column, person_pattern, unlabelled=True)
    runs.keep_apart(data, out)
    budget = budget_for(private, settings, epsilon, delta, neighbours)
    return spend_on_release(
        private, budget, settings, out, ledger, backbone, weights, ntk, note=note
    )


def budget_for(
    data: PrivateData[ImageSource],
    settings: EmbeddingSettings,
    epsilon: float,
    delta: float,
    neighbours: str | None,
) -> Budget:
    neighbours = method_named(settings.method).neighbours if neighbours is None else neighbours
    return make_budget(epsilon=epsilon, delta=delta, neighbours=neighbours, unit=data.unit)


def spend_on_release(
    data: PrivateData[ImageSource],
    budget: Budget,
    settings: EmbeddingSettings,
    out: PathLike,
    ledger: PathLike | None,
    backbone: str,
    weights: PathLike | None,
    ntk: str | None,
    holdout: Holdout | None = None,
    note: str | None = None,
    structure: bool | None = None,
) -> pathlib.Path:
    method, preset = method_named(settings.method), quality_named(settings.quality)
    ntk = method.ntk if ntk is None else ntk
    require_choice("ntk", ntk, NTK_METHODS)

    def loaded(name: str, wanted_size: int) -> Loaded:
        return Loaded(*load_backbone(name, nearest_input_size(name, wanted_size, weights), weights))

    viewer = loaded(backbone, preset.backbone_input(settings.size))
    groups = len(data.classes.names) + data.classes.multi_label
    values = checked_values(settings, viewer.model, groups)

    def make(account: Account) -> bytes:
        labeller = None
        if groups > 1 and not method.single_query:
            labeller = loaded(
                preset.labeller_backbone or backbone, preset.labeller_size(settings.size)
            )
        if holdout is not None:
            holdout.reserve(account)
        generator = load_generator(default_generator(settings.size), settings.size)
        made = make_release(
            data,
            account,
            settings=settings,
            backbone=viewer,
            labeller_backbone=labeller,
            public_pixels=public_samples(generator, settings.channels),
            ntk=ntk,
            structure=structure,
        )
        return encode_release(made)

    def accept_earlier(path: pathlib.Path) -> None:
        made, preparation = read_release(storage.load(path, "release")), data.source.preparation
        if not made.preparation.draft:  # Before format 3, which recorded neither.
            preparation = dataclasses.replace(preparation, draft=False, value_range=None)
        wanted = {
            "classes": data.classes.names,
            "multi_label": data.classes.multi_label,
            "preparation": preparation,
            "backbone": viewer.identity,
        }
        chosen = ("quality", "method", "size", "channels", "seed")
        runs.reuse(
            path,
            vars(made) | vars(made.privacy) | vars(made.settings),
            dataclasses.asdict(budget) | wanted | {name: vars(settings)[name] for name in chosen},
        )

    path, size = pathlib.Path(out, runs.RELEASE_FILE), 8 * values
    with spend(
        path,
        budget,
        ledger,
        make=make,
        accept_earlier=accept_earlier,
        expected_bytes=size,
        note=note,
    ):
        if devices.is_leader():
            _publish(path)
    return path


def _publish(path: pathlib.Path) -> None:
    """Writes all that goes with a saved release."""
    made = read_release(storage.load(path, "release"))
    counts = made.counts[: len(made.classes)]
    runs.write_privacy(path.parent, made.privacy)
    if not path.with_name(REPORT_FILE).exists():  # A later stage's says more.
        provenance = Provenance(
            backbones={
                "Views": made.backbone,
                "Labeller": made.labeller and made.labeller.backbone,
            },
            preparation=made.preparation,
            size=made.settings.size,
            channels=made.settings.channels,
        )
        write_report(
            path.parent,
            "A publishable release",
            privacy=made.privacy,
            classes=made.classes,
            counts=counts,
            provenance=provenance,
        )
    for caution in cautions.about_spend(made.privacy, made.classes, counts):
        _log.warning(caution)
    _log.info("Release: %s", str(made.privacy))
