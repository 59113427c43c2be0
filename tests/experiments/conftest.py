import csv
import importlib
import shlex
import sys
import types
from unittest import mock

import numpy as np
import pytest
from absl import flags
from PIL import Image

import vpntk_jax


@pytest.fixture
def run(tmp_path):
    """`run("NAME --flag=value", TABLE)` runs an experiment here, and returns TABLE.csv's rows.

    It shares this process's compiled programs. It writes to `tmp_path` unless `out` is given.
    """

    def run(arguments, table=None, out=tmp_path):
        name, *given = shlex.split(arguments)
        # Each binary defines its flags when it is imported, and their names clash.
        for module in [module for module in sys.modules if module.startswith("experiments")]:
            del sys.modules[module]
            for flag in flags.FLAGS.get_flags_for_module(module):
                delattr(flags.FLAGS, flag.name)
        experiment = importlib.import_module(f"experiments.{name}")
        flags.FLAGS([name, f"--out={out}", *given])
        experiment.main()
        if table is None:
            return None
        with (out / f"{table}.csv").open(encoding="utf-8") as lines:
            return list(csv.DictReader(lines))

    return run


@pytest.fixture
def celeba(stripes, tmp_path):
    """Eight images of the train split and four of the test split, two a person."""
    folder = tmp_path / "celeba" / "img_align_celeba"
    folder.mkdir(parents=True)
    attributes, identities = ["image_id,Male,Black_Hair,Blond_Hair,Brown_Hair"], []
    for number in [*range(2, 10), *range(200_002, 200_006)]:
        name, male = f"{number:06}.jpg", number % 2
        Image.fromarray(stripes[0][75 * male + number % 60]).save(folder / name)
        attributes.append(f"{name},{male},1,0,0")
        identities.append(f"{name} {number // 2}")
    (folder.parent / "list_attr_celeba.csv").write_text("\n".join(attributes))
    (folder.parent / "identity_CelebA.txt").write_text("\n".join(identities))
    return folder.parent


@pytest.fixture
def features(clusters, tmp_path):
    """Two rows a person."""
    path = tmp_path / "a_b.npz"
    np.savez(path, features=clusters[0], labels=clusters[1], persons=np.arange(1500) % 750)
    return path


@pytest.fixture
def stages(monkeypatch):
    """Stand-ins for `fit`, `sample` and the scoring of samples, which check their arguments. The
    real ones take a minute to compile, and have tests of their own."""
    real_evaluate = vpntk_jax.evaluate

    def fit(release, out, generator=None, weights=None, **options):
        vpntk_jax.FitConfig(**options)

    def sample(run, out, **_):
        out.mkdir(exist_ok=True, parents=True)
        (out / "grid.png").touch()
        return out / "images"

    def evaluate(synthetic=None, real=None, *, weights=None, task=None, **options):
        if synthetic is None:
            return real_evaluate(real=real, weights=weights, **options)
        vpntk_jax.ScoringConfig(**options)
        shares = {"accuracy": 0.5, "balanced_accuracy": 0.5, "class_accuracy": {"a": 0.25, "b": 1}}
        return shares | {"model": "a CNN", "features": None, "recipients": {}}

    calls = {}
    for stand_in in (fit, sample, evaluate):
        name = stand_in.__name__
        calls[name] = mock.create_autospec(getattr(vpntk_jax, name), side_effect=stand_in)
        monkeypatch.setattr(vpntk_jax, name, calls[name])
    return types.SimpleNamespace(**calls)
