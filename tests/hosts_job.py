"""One of two hosts, on the loopback interface, that meet trouble and then a slow leader.

Usage: FOLDER COORDINATOR PROCESS_ID. Writes what it saw to FOLDER/hostN.json.
"""

import functools
import json
import pathlib
import sys
import time

import jax
import jaxlib._jax
import numpy as np

import vpntk_jax
from vpntk_jax.cli.main import main
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.runtime import devices


def stay_on_loopback(coordinator, **options):
    """JAX listens on every interface otherwise."""
    jaxlib._jax.make_gloo_tcp_collectives = functools.partial(
        jaxlib._jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    jax.distributed.initialize = functools.partial(
        jax.distributed.initialize, coordinator_bind_address=coordinator, **options
    )


def refusal(work):
    try:
        with devices.together(in_step=True):
            work()
    except vpntk_jax.InputError as error:
        return str(error)


def on_unlike_machines():
    RowProgram(lambda gain, batch: gain * batch["x"], 1 + 1e-6 * jax.process_index())(
        {"x": np.ones((4, 2), np.float32)}
    )


def with_one_bad_file():
    if not devices.is_leader():
        raise vpntk_jax.InputError("cannot read a file")
    devices.from_every_host(np.zeros(3))


def job(seen, train, **flags):
    seen["unlike"], seen["bad file"] = refusal(on_unlike_machines), refusal(with_one_bad_file)
    path = train(**flags)
    if devices.is_leader():
        time.sleep(5)  # As in sampling, and past the time that JAX's shutdown waits.
    return path


if __name__ == "__main__":
    folder, coordinator, process = sys.argv[1:]
    stay_on_loopback(coordinator, shutdown_timeout_seconds=3)
    seen = {}
    vpntk_jax.train = functools.partial(job, seen, vpntk_jax.train)
    flags = {"data": f"{folder}/data.npz", "out": f"{folder}/out", "epsilon": 1, "processes": 2}
    flags |= {"ledger": f"{folder}/ledger.json", "coordinator": coordinator, "process_id": process}
    flags |= {"classes": "ant,bee,cat"}
    status = main(["train", *(f"--{name}={value}" for name, value in flags.items())])
    pathlib.Path(folder, f"host{process}.json").write_text(json.dumps(seen))
    sys.exit(status)
