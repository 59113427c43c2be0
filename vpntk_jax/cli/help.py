"""--help shows the flags that a user needs first, and --helpfull all of them, in groups."""

from collections.abc import Collection

from absl import flags

from vpntk_jax.cli.base import Command
from vpntk_jax.cli.commands import COMMANDS
from vpntk_jax.cli.dossier import DOSSIER
from vpntk_jax.cli.privacy import HOLDOUT, HOST_FLAGS, PRIVACY
from vpntk_jax.cli.reading import READING

_FEW = 12  # A command with no more flags than this shows them all.
_FIRST = {
    *("classes", "labels", "epsilon", "person_column", "person_pattern", "ledger", "dossier"),
    *("size", "count", "quality", "sensitivity", "disjoint", "total_epsilon", "run"),
    *("raise_total", "synthetic", "model", "train", "group_column", "probabilities", "maps"),
    *("data", "out", "examples"),
}
_OTHERS = "The result"
# A flag is in the first group that lists it.
_GROUPS: dict[str, Collection[str]] = {
    "The data": ("data", "real", "classes", "labels"),
    "Privacy": {"epsilon", "rho", *PRIVACY, *HOLDOUT, "disjoint"} - {*DOSSIER},
    _OTHERS: (),
    "The dossier": DOSSIER,
    "Reading other layouts": READING,
    "The paper's method": ("method", "site", "mapping", "loss", "kappa", "eta", "alpha", "ntk"),
    "Several hosts": HOST_FLAGS,
}


def overview() -> str:
    lines = [f"  {name:<12}{command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(["usage: vpntk COMMAND [--help] --flag=value ...", "", *lines])


def usage(name: str, command: Command, values: flags.FlagValues, full: bool) -> str:
    every = command.required + command.optional
    full = full or len(every) <= _FEW
    shown = [flag for flag in every if full or flag in command.required or flag in _FIRST]
    required = " ".join(f"--{flag}=..." for flag in command.required)
    lines = [f"usage: vpntk {name} {required}", "", command.summary]
    for title in _GROUPS:
        if members := [flag for flag in shown if _group_of(flag) == title]:
            lines += ["", f"{title}:"]
            lines += [
                flags.text_wrap(values[flag].help, 100, " " * 21, f"  --{flag:<16} ")
                for flag in members
            ]
    if len(shown) < len(every):
        lines += ["", f"`vpntk {name} --helpfull` has {len(every) - len(shown)} more flags."]
    return "\n".join(lines)


def _group_of(flag: str) -> str:
    return next((title for title, members in _GROUPS.items() if flag in members), _OTHERS)
