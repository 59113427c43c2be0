"""A release, a fit and NoisyGD with seeded noise, however the test has spread them.

Usage: DATA OUT COORDINATOR PROCESS_ID. Saves each sum as it was before its noise.
"""

import pathlib
import sys

import jax
import numpy as np

import vpntk_jax
from vpntk_jax.privacy.accountant import GaussianMechanism


def run(data, out, patch):
    sums = {}

    def record(mechanism, total):
        sums[f"{len(sums):03} {mechanism.spend.name}"] = total
        noise = np.random.default_rng(len(sums)).normal(size=total.shape)
        return total + mechanism.spend.noise_stddev * noise

    patch(GaussianMechanism, "_noised", record)
    vpntk_jax.release(data, epsilon=10, person_column="who", out=out)
    vpntk_jax.fit(out, out=out, steps=12)
    return sums


if __name__ == "__main__":
    data, out, coordinator, process = sys.argv[1:]
    jax.distributed.initialize(coordinator, 2, int(process), coordinator_bind_address=coordinator)
    np.savez(pathlib.Path(out).with_name(f"sums{process}.npz"), **run(data, out, setattr))
