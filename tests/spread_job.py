"""A release with its NoisyGD, and a fit, with seeded noise, however the test has spread them.

Usage: DATA OUT COORDINATOR PROCESS_ID. Saves each sum as it was before its noise.
"""

import pathlib
import sys

import jax
import numpy as np
from flax import nnx

import vpntk_jax
from tests.hosts_job import stay_on_loopback
from vpntk_jax.privacy.accountant import GaussianMechanism


class Flat(nnx.Module):
    """A generator that compiles at once."""

    size, latent_size = 32, 3
    conditions = property(lambda _: np.zeros((0, 0)))
    prompt_sites = property(lambda _: {"bias": (32, 32, 3)})

    def __call__(self, latents, prompts):
        return jax.numpy.tanh(latents[:, None, None] + prompts["bias"])


class Patches(nnx.Module):
    """A backbone that does too."""

    input_size = 32

    def __init__(self):
        self.convolution = nnx.Conv(3, 8, (8, 8), strides=8, rngs=nnx.Rngs(0))

    def __call__(self, images):
        return nnx.relu(self.convolution(images))


def run(data, out, patch):
    sums = {}

    def record(mechanism, total):
        sums[f"{len(sums):03} {mechanism.spend.name}"] = total
        noise = np.random.default_rng(len(sums)).normal(size=total.shape)
        return total + mechanism.spend.noise_stddev * noise

    patch(GaussianMechanism, "_noised", record)
    terms = {"epsilon": 10, "classes": ["across", "down"], "ledger": "none", "person_column": "who"}
    vpntk_jax.release(data, **terms, backbone=Patches(), out=out)
    small = vpntk_jax.release(data, **terms, method="dp_merf", out=f"{out}_fit")
    vpntk_jax.fit(small, out=small.parent, generator=Flat(), steps=12)
    return sums


if __name__ == "__main__":
    data, out, coordinator, process = sys.argv[1:]
    stay_on_loopback(coordinator)
    jax.distributed.initialize(coordinator, 2, int(process))
    np.savez(pathlib.Path(out).with_name(f"sums{process}.npz"), **run(data, out, setattr))
