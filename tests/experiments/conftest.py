import csv
import importlib
import shlex
import sys

import numpy as np
import pytest
from absl import flags
from PIL import Image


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
