import platform
import subprocess
import sys

import pytest

# Leaves 400 MB in holes, then asks for a block that fits none of them.
_PROGRAM = """
import resource, time
from vpntk_jax.runtime import cpu as memory
memory.keep_freed_memory()
blocks = [(b"x" * size, b"y" * (size // 100)) for size in [2**20] * 400]
blocks = [small for _, small in blocks]
large = b"z" * (len(blocks) * 2**17)
for _ in range(300):
    if (megabytes := memory._resident_pages() * resource.getpagesize() >> 20) < 200:
        break
    time.sleep(0.1)
print(megabytes)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_holes_in_the_heap_go_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", _PROGRAM])) < 200
