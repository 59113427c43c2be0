import inspect
import re
import subprocess
import sys
import typing

import jax
import numpy as np
import pytest

import vpntk_jax
from vpntk_jax.cli.commands import COMMANDS
from vpntk_jax.cli.main import main
from vpntk_jax.cli.privacy import HOST_FLAGS


@pytest.mark.parametrize("name", COMMANDS)
def test_flags_are_the_library_arguments(name, capsys):
    flags = COMMANDS[name].required + COMMANDS[name].optional
    arguments = []
    for argument in inspect.signature(getattr(vpntk_jax, name)).parameters.values():
        unpacked = argument.kind == argument.VAR_KEYWORD
        arguments += (
            typing.get_args(argument.annotation)[0].__annotations__ if unpacked else [argument.name]
        )
    # A stored model or release gives the preparation, and these commands protect no unit.
    idle = ["preparation"] + ["unit"] * (name in ("evaluate", "diagnose", "predict"))
    idle += ["group_column"] * ("group_column" not in flags)  # Only scores have subgroups.
    public = sorted(set(arguments) - set(idle))
    assert sorted(flag for flag in flags if flag not in HOST_FLAGS) == public
    assert main([name, "--helpfull"]) == 0
    assert sorted(_listed(capsys)) == sorted(flags)
    assert main([name, "--help"]) == 0
    first = _listed(capsys)
    assert set(COMMANDS[name].required) <= set(first)
    assert len(first) <= 13


def _listed(capsys):
    return re.findall(r"^  --(\w+)", capsys.readouterr().out, re.MULTILINE)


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
        ("train --data={photos}/down --epsilon=1", "no labels"),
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
        ("synthesize --data={photos} --epsilon=1 --size=48", "size"),
        ("synthesize --data={photos} --epsilon=1 --generator=dalle", "generator must be"),
        ("synthesize --data={photos} --epsilon=1 --generator=pool:{photos}/down", "overlaps"),
        ("synthesize --data={photos} --epsilon=1 --proportions=even", "proportions"),
        ("synthesize --data={photos} --epsilon=1 --kappa=0", "kappa"),
        ("synthesize --data={photos} --epsilon=1 --alpha=nan", "alpha"),
        ("synthesize --data={photos} --epsilon=1 --method=dp_ntk --site=feature", "no features"),
        ("synthesize --data={photos} --epsilon=1 --ledger={tmp}/l.json", "no such ledger"),
        ("synthesize --data={photos} --epsilon=1 --person_column=who", "needs a label table"),
        ("synthesize --data={photos} --epsilon=1 --person_pattern=(", "regular expression"),
        ("synthesize --data={photos} --epsilon=1 --task=hair", "does not apply"),
        ("synthesize --data={photos} --epsilon=1 --holdout=digits", "no held-out example"),
        ("synthesize --data={tmp}/junk.npz --epsilon=1", "damaged"),
        ("release --data={photos} --epsilon=1 --steps=5", "steps"),
        ("fit --release={tmp}/junk.npz", "damaged"),
        ("sample --run={tmp}/empty", "no such prompts"),
        ("evaluate --synthetic={photos} --real={photos}", ".json"),
        ("train --data={photos}", "epsilon or rho"),
        ("train --data={photos} --epsilon=1 --rho=1", "not both"),
        ("predict --model={tmp}/empty --data={photos}", "no such classifier"),
        ("train --data={photos} --data={tmp}/empty --epsilon=1", "--data is given more than once"),
        ("train --data={photos} --epsilon=1 --epsilon=9", "--epsilon is given more than once"),
        ("paint", "unknown command"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, cause, photos, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.npz").write_text("junk")
    words = [word.format(photos=photos, tmp=tmp_path) for word in arguments.split()]
    if (
        words[0] in ("synthesize", "train")
        and "--classes" not in arguments
        and "/down" not in words[1]
    ):
        words.append("--classes=across,down")
    assert main([*words, f"--out={tmp_path}/out"]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_running_out_of_memory_names_a_flag(monkeypatch, capsys):
    def fit(**_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.")

    monkeypatch.setattr(vpntk_jax, "fit", fit)
    assert main(["fit", "--release=a", "--out=b"]) == 1
    assert "out of memory; lower --images_per_step" in capsys.readouterr().err


def test_a_classifier_from_the_command_line(clusters, tmp_path, capsys):
    np.savez(tmp_path / "f.npz", features=clusters[0], labels=clusters[1])
    data, model = f"--data={tmp_path}/f.npz", tmp_path / "model"
    assert (
        main(
            ["train", data, "--classes=ant,bee,cat", "--rho", "0.5", "--nocentre", f"--out={model}"]
        )
        == 0
    )
    terminal = capsys.readouterr().err
    assert "epsilon = 4.377" in terminal
    assert "rho = 0.5" in terminal
    assert main(["predict", data, f"--model={model}", f"--out={tmp_path}/p.csv"]) == 0
    assert (tmp_path / "p.csv").read_text().startswith("file,label,probability\n0,ant,0.")
