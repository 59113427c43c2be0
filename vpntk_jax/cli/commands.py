"""Gathers the commands, and the flags that they share, from each topic's file."""

from absl import flags

from vpntk_jax.cli import backbones, classifier, dossier, evaluation, privacy, reading, synthesis
from vpntk_jax.cli.base import TEXT, WHOLE, Command, Flag

_TOPICS = (reading, synthesis, evaluation, classifier, backbones, privacy, dossier)

COMMANDS: dict[str, Command] = {n: c for topic in _TOPICS for n, c in topic.COMMANDS.items()}
_FLAGS: dict[str, Flag] = {
    "out": (TEXT, "The folder to write; for evaluate a .json file, and for predict a .csv file."),
    "run": (TEXT, "A run's folder, or the file in it that the command reads."),
    "seed": (WHOLE, "Seeds everything but the privacy noise (default 0)."),
    **{name: flag for topic in _TOPICS for name, flag in topic.FLAGS.items()},
}


def define(command: Command) -> flags.FlagValues:
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for name in command.required + command.optional:
        definer, text = command.own_flags.get(name) or _FLAGS[name]
        definer(name, None, text, flag_values=values)
    return values
