import json
import os
import pathlib
import shutil
import socket
import subprocess
import sys
from unittest import mock

import chex
import jax
import numpy as np
import pytest

import vpntk_jax
from tests import spread_job
from vpntk_jax.boundary.examples import private_data
from vpntk_jax.cli.main import _joined_hosts
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.files.prompts import load_fitted


def on_two_hosts(job, *arguments, devices=1):
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-m", f"tests.{job}", *arguments, coordinator]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    root = pathlib.Path(__file__).parents[1]
    hosts = [subprocess.Popen([*command, rank], env=environment, cwd=root) for rank in "01"]
    try:
        assert [host.wait(900) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()


def test_hosts_stop_together_and_wait_for_a_slow_leader(clusters, tmp_path):
    np.savez(tmp_path / "data.npz", features=clusters[0][:300], labels=clusters[1][:300])
    vpntk_jax.budget(ledger=tmp_path / "ledger.json", total_epsilon=1)
    on_two_hosts("hosts_job", tmp_path)
    leader, other = (json.loads((tmp_path / f"host{rank}.json").read_text()) for rank in "01")
    assert all("row check failed" in seen["unlike"] for seen in (leader, other))
    assert "another host has stopped" in leader["bad file"]
    assert other["bad file"] == "cannot read a file"
    assert vpntk_jax.budget(run=tmp_path / "out")["holds"]
    assert len(vpntk_jax.budget(ledger=tmp_path / "ledger.json")["spends"]) == 1


@pytest.mark.parametrize(("visible", "taken"), [("3", [0]), ("0,1,2,3", None), ("", None)])
def test_a_task_that_sees_one_gpu_takes_it_whatever_its_number(visible, taken, monkeypatch):
    initialize = mock.Mock()
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    _joined_hosts({"distributed": True})
    assert initialize.call_args.kwargs == {"local_device_ids": taken}


@pytest.mark.parametrize("kind", ["features", "images", "persons", "files"])
def test_removing_a_row_moves_no_other_to_another_host(
    kind, stripes, write_folder, tmp_path, monkeypatch
):
    images, labels = stripes[0][::5], np.array([f"class{row:02}" for row in range(30)])

    def hosts_by_label(first):
        data = tmp_path / f"from{first}.npz"
        values = {"features": images.reshape(30, -1)} if kind == "features" else {"images": images}
        arrays = values | {"labels": labels, "who": np.arange(30) // 2}
        np.savez(data, **{name: array[first:] for name, array in arrays.items()})
        if kind == "files":
            data = write_folder(tmp_path / f"from{first}", images, labels)
            for label in labels[:first]:
                shutil.rmtree(data / label)
        column = "who" if kind == "persons" else None
        source = open_source(data, column, ignore_checks=True)
        hosts = []
        for host in range(3):
            monkeypatch.setattr(jax, "process_index", lambda host=host: host)
            whole = private_data(source, labels.tolist(), column, None)
            hosts += [(label, host) for label in whole.checked().source.labels]
        return sorted(hosts)

    monkeypatch.setattr(jax, "process_count", lambda: 3)
    whole = hosts_by_label(0)
    assert [label for label, _ in whole] == labels.tolist()
    assert {host for _, host in whole} == {0, 1, 2}
    assert hosts_by_label(2) == whole[2:]
    if kind == "persons":
        assert [host for _, host in whole[::2]] == [host for _, host in whole[1::2]]


def test_two_processes_of_two_devices_give_one_devices_sums(stripes, resnet, tmp_path, monkeypatch):
    data = tmp_path / "data.npz"
    np.savez(data, images=stripes[0][::3], labels=stripes[1][::3], who=np.arange(50) % 21)
    on_two_hosts("spread_job", data, tmp_path / "spread", devices=2)
    expected = spread_job.run(data, tmp_path / "alone", monkeypatch.setattr)
    assert not np.load(tmp_path / "sums1.npz").files  # Noise is drawn once, by the leader.
    chex.assert_trees_all_close(dict(np.load(tmp_path / "sums0.npz")), expected, atol=1e-3)
    spread, alone = (
        load_fitted(tmp_path / run / "prompts.safetensors") for run in ("spread_fit", "alone_fit")
    )
    assert spread.losses == pytest.approx(alone.losses, abs=1e-3)


def test_no_program_for_sensitive_data_is_cached_on_disk(clusters, tmp_path):
    settings = {
        "jax_compilation_cache_dir": str(tmp_path / "cache"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        terms = {"epsilon": 1, "classes": ["ant", "bee", "cat"], "ledger": "none"}
        vpntk_jax.train((clusters[0][:, :17], clusters[1]), **terms, out=tmp_path / "model")
        assert not list(tmp_path.glob("cache/*"))
        jax.jit(lambda x: x * 17.5)(1.0)
        assert list(tmp_path.glob("cache/*"))
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
        jax.experimental.compilation_cache.compilation_cache.reset_cache()
