"""The peak memory of a default release of very many files.

The files are hard links to those of --data. A backbone would take an hour on them, so the
labeller's features are pixels of the same size and type. The run stops after the labeller's first
step: its features are then all in memory, and no later pass keeps as much.
"""

import contextlib
import itertools
import os
import pathlib
import resource
import tempfile
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from absl import flags

import vpntk_jax
from experiments import reporting
from vpntk_jax.boundary import noisy_gd, release
from vpntk_jax.classifier import labeller

DATA = flags.DEFINE_string("data", None, "Class folders of public pictures.", required=True)
IMAGES = flags.DEFINE_integer("images", 500_000, "Files in the release.")

_real_features = labeller.compact_features


def link_files(folder: pathlib.Path) -> None:
    files = itertools.cycle(sorted(pathlib.Path(DATA.value).glob("*/*")))
    for number, file in enumerate(itertools.islice(files, IMAGES.value)):
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        os.link(file, folder / file.parent.name / f"{number}{file.suffix}")


def cheap_features(backbone: Any, batch: Any) -> dict[str, jax.Array]:
    real = jax.eval_shape(_real_features, backbone, batch)
    pixels, width = jax.lax.collapse(batch["pixels"], 1), real["features"].shape[1]
    features = jnp.pad(pixels, [(0, 0), (0, width)])[:, :width].astype(real["features"].dtype)
    return {"features": features}


def main() -> None:
    with (
        tempfile.TemporaryDirectory(dir=pathlib.Path(DATA.value).parent) as folder,
        mock.patch.object(release, "compact_features", cheap_features),
        mock.patch.object(noisy_gd, "step", side_effect=InterruptedError) as step,
        contextlib.suppress(InterruptedError),
    ):
        link_files(data := pathlib.Path(folder, "data"))
        vpntk_jax.release(data, epsilon=1, out=pathlib.Path(folder, "run"))
    if not step.called:
        raise vpntk_jax.InputError("the release had no labeller; --data needs several classes")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    reporting.write_table("benchmark_memory", [{"images": IMAGES.value, "peak GB": peak / 1e9}])


if __name__ == "__main__":
    reporting.run(main)
