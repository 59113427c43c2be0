import itertools
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest

from vpntk_jax.models.backbones.loading import load_backbone, write_random_weights
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.runtime.devices import overlapped


@pytest.fixture(autouse=True)
def _four_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(4), raising=False)


def test_results_keep_their_order_and_the_first_batch_runs_alone():
    events = []

    def compute(number):
        time.sleep(0.002 * (8 - number))
        events.append((number, threading.current_thread()))
        return number

    assert list(overlapped(compute, range(8))) == list(range(8))
    assert events[0] == (0, threading.current_thread())


def test_only_a_few_batches_are_taken_ahead():
    source = itertools.count()
    assert list(itertools.islice(overlapped(abs, source), 3)) == [0, 1, 2]
    assert next(source) < 10


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(overlapped(lambda number: 1 / (number - 3), range(6)))


def _features(backbone, columns):
    return backbone.features(columns["pixels"] / 127.5 - 1)


@pytest.mark.sensitivity
def test_a_row_gets_the_same_bits_whatever_runs_beside_it(tmp_path):
    write_random_weights("resnet18", tmp_path)
    program = RowProgram(_features, load_backbone("resnet18", 64, tmp_path)[0])
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 32, 3), dtype=np.uint8)
    batches = ({"pixels": np.roll(pixels, shift, axis=0)} for shift in range(8))
    first, *rest = jax.device_get(list(overlapped(program, batches)))
    for shift, found in enumerate(rest, start=1):
        np.testing.assert_array_equal(found, np.roll(first, shift, axis=0))


def test_reading_files_does_not_load_jax():
    program = "import sys, vpntk_jax.data.sources.opening; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"False"
