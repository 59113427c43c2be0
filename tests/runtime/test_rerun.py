import subprocess
import sys

import jax

from vpntk_jax.runtime.rerun import way_forward

_PROGRAM = "import os, sys; print(os.environ['JAX_PLATFORMS'], sys.argv[1:])"


def test_the_advice_is_the_same_command_for_one_cpu(monkeypatch):
    hosts = ["--distributed", "--coordinator", "a:1", "--processes=2", "--process_id=1"]
    command = [sys.executable, "-c", _PROGRAM, "--data=our $scans", *hosts, "--epsilon", "1"]
    monkeypatch.setattr(sys, "orig_argv", command)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    printed = subprocess.check_output(way_forward().partition(": ")[2], shell=True, text=True)
    assert printed == "cpu ['--data=our $scans', '--epsilon', '1']\n"


def test_a_cpu_is_not_sent_to_the_cpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    assert "JAX_PLATFORMS" not in way_forward()
