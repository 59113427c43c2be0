import ctypes
import platform
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest

from vpntk_jax.models import layers
from vpntk_jax.runtime import convolutions, cpu

# Leaves 400 MB in holes, then asks for a block that fits none of them. JAX holds some 160 MB.
_PROGRAM = """
import resource, time
from vpntk_jax.runtime import cpu as memory
memory.keep_freed_memory()
blocks = [(b"x" * size, b"y" * (size // 8)) for size in [2**20] * 400]
blocks = [small for _, small in blocks]
large = b"z" * (len(blocks) * 2**17)
for _ in range(100):
    if (megabytes := memory._resident_pages() * resource.getpagesize() >> 20) < 400:
        break
    time.sleep(0.1)
print(megabytes)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_holes_in_the_heap_go_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", _PROGRAM])) < 400


_STEPS = """
import resource
from vpntk_jax.runtime import cpu
cpu.keep_freed_memory()
import jax, jax.numpy as jnp
step = jax.jit(lambda x: (x @ x.T)[:, :8] + (x @ x.T).max())  # With 144 MB of scratch space.
def faults(steps):
    for _ in range(steps):
        step(jnp.ones((6000, 8))).block_until_ready()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
print(-faults(3) + faults(20))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_a_large_buffer_is_kept_from_step_to_step():
    pages_a_step = 144e6 / 4096
    assert int(subprocess.check_output([sys.executable, "-c", _STEPS])) < 10 * pages_a_step


@pytest.mark.parametrize(("switch", "backend"), [("0", "cpu"), ("1", "gpu")])
def test_nothing_is_tuned_when_switched_off_or_on_an_accelerator(switch, backend, monkeypatch):
    monkeypatch.setenv(cpu.SWITCH, switch)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(convolutions, "fastest", mock.Mock(side_effect=AssertionError))
    monkeypatch.setattr(ctypes, "CDLL", libraries := mock.Mock())
    cpu.keep_freed_memory.__wrapped__()
    arenas = [mock.call(-8, 1)] * int(switch)  # They are limited before the backend is known.
    assert libraries.return_value.mallopt.call_args_list in (arenas, [])
    found = layers.convolve(np.ones((1, 2, 2, 1), "f"), np.ones((3, 3, 1, 1), "f"))
    assert found.ravel().tolist() == [4] * 4
