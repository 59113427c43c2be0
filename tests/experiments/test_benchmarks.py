import json
import os
import pathlib
import subprocess
import sys

import pytest

from vpntk_jax.cli.commands import COMMANDS, define


@pytest.fixture
def commands(monkeypatch):
    """Each command's cores, name and parsed flags. An empty process runs in its place."""
    found, popen = [], subprocess.Popen

    def stand_in(command, **options):
        name, *arguments = command[command.index("vpntk_jax") + 1 :]
        flags = define(COMMANDS[name])
        assert flags(["vpntk", *arguments]) == ["vpntk"]
        found.append((command[2] if command[0] == "taskset" else None, name, flags))
        if name == "evaluate":
            pathlib.Path(flags.out).write_text(json.dumps({"balanced_accuracy": 0.75}))
        else:
            pathlib.Path(flags.out).mkdir()
            pathlib.Path(flags.out, "grid.png").touch()
        return popen([sys.executable, "-c", f"exit({'--seed=13' in arguments})"], **options)

    monkeypatch.setattr(subprocess, "Popen", stand_in)
    return found


def test_a_process_of_its_own_is_measured(run):
    (row,) = run("benchmark_speed --data=unread --parts=start", "benchmark_speed")
    assert row["what"] == "vpntk --help" and float(row["CPU seconds"]) > 0


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="pins cores")
def test_whole_runs_are_pinned_and_scored(run, commands, photos, tmp_path):
    options = f"--parts=synthesize,cores --cores=1 --test={photos} --flag=--epsilon=3"
    rows = run(f"benchmark_speed --data={photos} {options}", "benchmark_speed")
    assert [row["balanced accuracy"] for row in rows] == ["0.75"] * 3
    core = str(min(os.sched_getaffinity(0)))
    asked = [(cores, flags.epsilon, flags.classes) for cores, _, flags in commands[::2]]
    assert asked == [(cores, 3, ["across", "down"]) for cores in (None, core, core)]
    assert (tmp_path / "benchmark_speed_all_0.png").exists()


def test_a_run_that_fails_gets_no_time(run, commands, photos, tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        run(f"benchmark_speed --data={photos} --parts=synthesize --flag=--seed=13")
    assert not (tmp_path / "benchmark_speed.csv").exists()


def test_the_scale_benchmark_names_its_classes(run, commands):
    rows = run("benchmark_scale --images=20 --job_images=30 --classes=3", "benchmark_scale")
    assert [row["images"] for row in rows] == ["20", "30"]
    assert 1 < int(rows[0]["peak MB"]) < 100_000  # So the unit is right.
    asked = [(name, len(flags.classes), flags.ledger) for _, name, flags in commands]
    assert asked == [("release", 2, "none"), ("synthesize", 3, "none")]


def test_every_image_is_read_at_each_size(run):
    rows = run("benchmark_reading --images=3 --megapixels=0.01", "benchmark_reading")
    assert [(row["size"], row["images"]) for row in rows] == [("32", "3"), ("64", "3")]
