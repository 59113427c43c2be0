"""What to do when a device fails the row check."""

import re
import shlex
import sys

import jax

_HOST_FLAG = re.compile(r"--?(?:(?:no)?distributed|(coordinator|processes|process_id))(=.*)?")


def way_forward() -> str:
    """The CPU of one machine passes, unless a user's own module mixes the images of a batch."""
    if jax.default_backend() == "cpu" and jax.device_count() == 1:
        return (
            "A backbone or network of your own must treat each image alone, with no statistics of "
            "the batch; if you gave none, try VPNTK_CPU_TUNING=0 in front of the command"
        )
    settings = "JAX_PLATFORMS=cpu JAX_NUM_CPU_DEVICES=1"
    if hasattr(sys, "ps1"):  # A notebook or a prompt, which has no command to repeat.
        return f"Start Python again with {settings} in its environment"
    where = "one machine's CPU, without srun" if jax.process_count() > 1 else "the CPU"
    return f"Run it on {where}: {settings} {shlex.join(_for_one_host(sys.orig_argv))}"


def _for_one_host(command: list[str]) -> list[str]:
    kept, words = [], iter(command)
    for word in words:
        if not (flag := _HOST_FLAG.fullmatch(word)):
            kept.append(word)
        elif flag[1] and not flag[2]:
            next(words, None)  # Its value.
    return kept
