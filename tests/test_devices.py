import os
import socket
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import vpntk_jax
from tests import spread_job
from vpntk_jax.synthesis.fitted import load_fitted


def test_two_processes_of_two_devices_give_one_devices_sums(stripes, resnet, tmp_path, monkeypatch):
    data = tmp_path / "data.npz"
    np.savez(data, images=stripes[0][::3], labels=stripes[1][::3], who=np.arange(50) % 21)
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, spread_job.__file__, data, tmp_path / "spread", coordinator]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    hosts = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [host.wait(600) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    expected = spread_job.run(data, tmp_path / "alone", monkeypatch.setattr)
    assert not np.load(tmp_path / "sums1.npz").files  # Noise is drawn once, by the leader.
    chex.assert_trees_all_close(dict(np.load(tmp_path / "sums0.npz")), expected, atol=1e-3)
    spread, alone = (
        load_fitted(tmp_path / run / "prompts.safetensors") for run in ("spread_fit", "alone_fit")
    )
    assert spread.losses == pytest.approx(alone.losses, abs=1e-3)


def test_no_program_for_private_data_is_cached_on_disk(clusters, tmp_path):
    settings = {
        "jax_compilation_cache_dir": str(tmp_path / "cache"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        vpntk_jax.train((clusters[0][:, :17], clusters[1]), epsilon=1, out=tmp_path / "model")
        assert not list(tmp_path.glob("cache/*"))
        jax.jit(lambda x: x * 17.5)(1.0)
        assert list(tmp_path.glob("cache/*"))
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
        jax.experimental.compilation_cache.compilation_cache.reset_cache()
