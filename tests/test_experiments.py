import csv
import pathlib
import subprocess
import sys

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("arguments", "table", "rows"),
    [
        ("feature_shift --features={tmp} --data=a --backbones=b --sample=90", "feature_shift", 1),
        ("dimension --dimensions=10 --draws=2 --trials=1", "dimension_error", 16),
        (
            "pca --train={file} --test={file} --other={file} --sizes=90 --components=3 "
            "--dimensions=10 --trials=1",
            "pca",
            8,
        ),
        ("mean_subtraction --offsets=2 --imbalances=10 --trials=1", "mean_subtraction", 3),
    ],
)
def test_an_experiment_writes_its_table_and_plot(arguments, table, rows, clusters, tmp_path):
    file = tmp_path / "a_b.npz"
    np.savez(file, features=np.tile(clusters[0], (2, 1)), labels=np.tile(clusters[1], 2))
    name, *flags = (word.format(tmp=tmp_path, file=file) for word in arguments.split())
    command = [sys.executable, "-m", f"experiments.{name}", f"--out={tmp_path}", *flags]
    subprocess.run(command, check=True, cwd=pathlib.Path(__file__).parents[1])
    with (tmp_path / f"{table}.csv").open(encoding="utf-8") as lines:
        assert len(list(csv.DictReader(lines))) == rows
    assert (tmp_path / f"{table}.png").read_bytes().startswith(b"\x89PNG")
