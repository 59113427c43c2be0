"""The stage that reads the sensitive images and spends the budget."""

import dataclasses
import logging
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.core.dataset import Data, Dataset, Reading, open_dataset
from vpntk_jax.core.payment import Payment
from vpntk_jax.core.release import ReleaseConfig, make_release, release_backbone
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import runs
from vpntk_jax.files.release import Release, encode_release
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.privacy.budget import DEFAULT_DELTA
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.reports import cautions
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import write_report
from vpntk_jax.runtime import devices

_log = logging.getLogger(__name__)


def release(
    data: Data,
    *,
    epsilon: float,
    out: PathLike,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    channels: int | None = None,
    size: int | None = None,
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
    title: str | None = None,
    purpose: str | None = None,
    operator: str | None = None,
    recipient: str | None = None,
    note: str | None = None,
    dossier: Dossier | PathLike | None = None,
    **reading: Unpack[Reading],
) -> pathlib.Path:
    """Spends (ε, δ) on one release, writes it and privacy.json to `out`, and returns its path.

    The guarantee is for one image, or one person, given the list of classes. If `out` holds a
    release of the same data and settings, that one is kept and nothing is spent.

    Args:
      data: a folder, an .npz with `images` and `labels`, that pair of arrays, or "tfds:NAME".
      epsilon: the privacy budget.
      out: a folder, all of which may be published.
      delta: the chance that the guarantee fails; keep it below one over the data's size.
      classes: the public list of classes, which labelled data needs.
      channels: 3 for colour, 1 for grey; by default a noised look at the images decides.
      size: the side of the synthetic images: 32, 64, 128 or 256; by default likewise, up to 128.
      quality: "fast", "standard" or "best".
      method: "default"; "paper" for VP-NTK as published; or the baselines "dp_ntk" and "dp_merf".
      neighbours: "add_remove" or "replace_one"; by default the method's.
      person_column: protects whole persons, named by this column, TFDS feature or .npz array.
      person_pattern: the same, named by the first group of this regular expression in file names.
      ledger: a ledger's file, which is charged, and refuses what it cannot afford. By default the
        data's path has one, whose total is its first spend. "none" keeps no account; arrays need
        that or a file.
      seed: draws the random network. It never reaches the privacy noise.
      backbone: "resnet18", "resnet50", "vit_b16" or "dinov2_small". With the first, the labeller
        has a stronger one of its own.
      weights: a folder with a subfolder for each backbone, in place of the hub.
      ntk: "fast", or "autodiff" for `vmap(grad)`; both give the same sums.
      title, purpose, operator, recipient, note: for the dossier, which publishes them.
      dossier: the same, as a `Dossier` or a TOML file.
      **reading: how to read `data`; see docs/data.md.
    """
    config = ReleaseConfig(
        size=size, channels=channels, quality=quality, method=method, seed=seed, ntk=ntk
    )
    about = dossier_from(
        dossier, title=title, purpose=purpose, operator=operator, recipient=recipient, note=note
    )
    payment = Payment(
        data, ledger, epsilon=epsilon, delta=delta, neighbours=neighbours, dossier=about
    )
    runs.claim_run(out, data, reading.get("labels"))
    dataset = open_dataset(
        data, classes=classes, person_column=person_column, person_pattern=person_pattern, **reading
    )
    return release_into(out, dataset, payment, config, backbone, weights)


def release_into(
    out: PathLike,
    data: Dataset,
    payment: Payment,
    config: ReleaseConfig,
    backbone: str,
    weights: PathLike | None,
    holdout: Dataset | None = None,
) -> pathlib.Path:
    path = pathlib.Path(out, runs.RELEASE_FILE)
    _, values = release_backbone(data, config, backbone, weights)
    with payment.into(
        path,
        data,
        holdout,
        usual_neighbours=METHODS[config.method].neighbours,
        expected_bytes=8 * values,
    ):
        if payment.earlier is None:
            made = make_release(data, payment, config, backbone=backbone, weights=weights)
            payment.deliver(encode_release(made))
        else:
            made = Release.load(payment.earlier)
            config = config.settled(made.settings.size, made.settings.channels)
            side = made.backbone.input_size
            viewer, _ = release_backbone(data, config, backbone, weights, side=side)
            wanted: dict[str, Any] = {"classes": data.classes, "multi_label": data.multi_label}
            wanted |= {"backbone": viewer.identity} | dataclasses.asdict(config.embedding)
            wanted |= {
                "preparation": dataclasses.replace(data.preparation, draft=made.preparation.draft)
            }
            payment.reuse(made.privacy, vars(made) | vars(made.settings), wanted)
            made = dataclasses.replace(made, privacy=payment.restated(made.privacy))
        if devices.is_leader():
            _publish(path, made)
    return path


def _publish(path: pathlib.Path, made: Release) -> None:
    """Writes all that goes with a saved release."""
    counts = made.counts[: len(made.classes)]
    runs.write_privacy(path.parent, made.privacy)
    if not path.with_name(runs.PROMPTS_FILE).exists():  # A later stage's page says more.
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
            "Release",
            privacy=made.privacy,
            classes=made.classes,
            counts=counts,
            provenance=provenance,
        )
    for caution in cautions.about_spend(made.privacy, made.classes, counts):
        _log.warning(caution)
    _log.info("Release: %s", str(made.privacy))
