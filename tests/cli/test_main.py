import inspect
import json
import subprocess
import sys

import numpy as np
import pytest

import vpntk_jax
from vpntk_jax.cli.commands import COMMANDS
from vpntk_jax.cli.main import main


@pytest.mark.parametrize("name", COMMANDS)
def test_flags_are_the_library_arguments(name, capsys):
    flags = COMMANDS[name].required + COMMANDS[name].optional
    assert sorted(flags) == sorted(inspect.signature(getattr(vpntk_jax, name)).parameters)
    assert main([name, "--help"]) == 0
    assert f"--{flags[-1]}" in capsys.readouterr().out


def test_help_does_not_load_jax():
    code = (
        "import sys, vpntk_jax.cli.main as m; m.main(['fit', '-h']); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("synthesize --data={photos}", "missing --epsilon"),
        ("synthesize --data={tmp}/nowhere --epsilon=1", "no such folder"),
        ("synthesize --data={tmp}/empty --epsilon=1", "no images"),
        ("synthesize --data={photos}/down --epsilon=1", "no labels"),
        ("synthesize --data={photos} --epsilon=1 --classes=down", "at least two"),
        ("synthesize --data={photos} --epsilon=0", "epsilon"),
        ("synthesize --data={photos} --epsilon=nan", "epsilon"),
        ("synthesize --data={photos} --epsilon=one", "epsilon"),
        ("synthesize --data={photos} --epsilon=1 --delta=1", "delta"),
        ("synthesize --data={photos} --epsilon=1 --steps=0", "steps"),
        ("synthesize --data={photos} --epsilon=1 --count=-1", "count"),
        ("synthesize --data={photos} --epsilon=1 --channels=2", "channels"),
        ("synthesize --data={photos} --epsilon=1 --quality=top", "quality"),
        ("synthesize --data={photos} --epsilon=1 --weights={tmp}/empty", "model.safetensors"),
        ("synthesize --data={photos} --epsilon=1 --value_range=x", "value_range"),
        ("synthesize --data={tmp}/junk.npz --epsilon=1", "damaged"),
        ("release --data={photos} --epsilon=1 --steps=5", "steps"),
        ("fit --release={tmp}/junk.npz", "damaged"),
        ("sample --run={tmp}/empty", "no such prompts"),
        ("evaluate --synthetic={photos} --real={photos}", ".json"),
        ("train --data={photos}", "epsilon or rho"),
        ("train --data={photos} --epsilon=1 --rho=1", "not both"),
        ("predict --model={tmp}/empty --data={photos}", "no such classifier"),
        ("paint", "unknown command"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, cause, photos, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.npz").write_text("junk")
    words = [word.format(photos=photos, tmp=tmp_path) for word in arguments.split()]
    assert main([*words, f"--out={tmp_path}/out"]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_a_classifier_from_the_command_line(clusters, tmp_path, capsys):
    np.savez(tmp_path / "f.npz", features=clusters[0], labels=clusters[1])
    data, model = f"--data={tmp_path}/f.npz", tmp_path / "model"
    assert main(["train", data, "--rho", "0.5", "--nocentre", f"--out={model}"]) == 0
    terminal = capsys.readouterr().err
    assert "epsilon = 4.377" in terminal
    assert "rho = 0.5" in terminal
    assert "read from the data" in terminal
    names = [
        entry["name"] for entry in json.loads((model / "privacy.json").read_text())["mechanisms"]
    ]
    assert names == ["counts", "gradients"]
    assert main(["predict", data, f"--model={model}", f"--out={tmp_path}/p.csv"]) == 0
    assert (tmp_path / "p.csv").read_text().startswith("file,label,probability\n0,ant,0.")
