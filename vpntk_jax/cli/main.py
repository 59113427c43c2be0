"""`vpntk COMMAND --flag=value ...`"""

import contextlib
import errno
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

import vpntk_jax
from vpntk_jax.cli.base import Command
from vpntk_jax.cli.commands import COMMANDS, define
from vpntk_jax.cli.help import overview, usage
from vpntk_jax.cli.privacy import HOST_FLAGS
from vpntk_jax.errors import InputError
from vpntk_jax.runtime import cpu

_HELP = {"--help", "-h", "-help", "--helpshort", "--helpfull"}
_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out of memory", re.IGNORECASE)
_HUNGRY_FLAGS = ("images_per_step", "input_size", "size", "quality", "count", "probe_images")


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in _HELP or name == "help":
        print(overview())
        return 0
    if name not in COMMANDS:
        return _fail(f"unknown command {name!r}; choose from {', '.join(COMMANDS)}", 2)
    command = COMMANDS[name]
    values = define(command)
    if _HELP.intersection(arguments):
        print(usage(name, command, values, "--helpfull" in arguments))
        return 0
    try:
        given = _parsed(command, values, arguments)
    except flags.Error as error:
        return _fail(f"{error} (see vpntk {name} --help)", 2)
    _log_to_terminal()
    cpu.let_blas_threads_sleep()
    try:
        with _joined_hosts({flag: given.pop(flag) for flag in HOST_FLAGS if flag in given}):
            cpu.keep_freed_memory()
            print(command.message(getattr(vpntk_jax, name)(**given)))
    except InputError as error:
        return _fail(str(error), 1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return _fail(f"{error}{'; free some space and run the same command' if full else ''}", 1)
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise
        lower = [f"--{flag}" for flag in _HUNGRY_FLAGS if flag in command.optional]
        return _fail(f"out of memory; lower {' or '.join(lower) or 'the size of the data'}", 1)
    except KeyboardInterrupt:
        return _fail("interrupted; the same command goes on from what was finished", 130)
    return 0


def _joined_hosts(given: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """No host leaves before the others: JAX's shutdown would end them five minutes later."""
    if not (given.pop("distributed", False) or given):
        return contextlib.nullcontext()
    import jax  # Not at the top, so that --help does not wait for it.

    from vpntk_jax.runtime import devices

    # Under Slurm JAX takes GPU number SLURM_LOCALID, but a task that sees only one knows it as 0.
    one_gpu = re.fullmatch("[^,]+", os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    try:
        jax.distributed.initialize(
            given.get("coordinator"),
            given.get("processes"),
            given.get("process_id"),
            local_device_ids=[0] if one_gpu else None,
        )
    except ValueError as error:
        raise InputError(
            f"cannot join the other hosts ({error}); outside Slurm or a TPU pod, give "
            "--coordinator, --processes and --process_id"
        ) from error
    return devices.together()


def _parsed(command: Command, values: flags.FlagValues, arguments: list[str]) -> dict[str, Any]:
    """Only the flags that were given, so that the library's defaults are the only ones."""
    _, *extra = values(["vpntk", *arguments])
    if extra:
        raise flags.Error(f"unexpected argument {extra[0]!r}")
    for name in values:
        if values[name].present > 1:  # absl would keep the last, and drop the others in silence.
            way = "; put the folders into one, or combine a run for each" * (name == "data")
            raise flags.Error(f"--{name} is given more than once{way}")
    given = {name: values[name].value for name in values if values[name].present}
    missing = [f"--{name}" for name in command.required if given.get(name) in (None, "")]
    if missing:
        raise flags.Error(f"missing {', '.join(missing)}")
    return given


def _log_to_terminal() -> None:
    logger = logging.getLogger("vpntk_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # We report its failure in one line.


def _fail(message: str, status: int) -> int:
    print("vpntk: error:", " ".join(message.splitlines()), file=sys.stderr)
    return status
