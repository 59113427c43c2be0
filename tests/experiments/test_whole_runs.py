import jax
import pytest

import vpntk_jax
from vpntk_jax.models.generators.loading import load_generator

# As in `gpu_check --small`, so that these runs share their compiled programs.
_TINY_RUN = "--steps=2 --images_per_step=4 --count=20 --scoring_steps=1 --probe_images=0"


@pytest.fixture(scope="module", autouse=True)
def _quick_compiling():
    """These runs take a few steps, so compiling is nearly all of their time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()  # Or later tests would run the slow programs.


def test_the_gpu_check_runs_both_jobs_on_a_cpu(run, stripes, write_folder, resnet, tmp_path):
    for split in ("train", "test"):
        write_folder(tmp_path / "data" / split, *(part[::10] for part in stripes))
    rows = run(
        f"gpu_check --small --data={tmp_path}/data --parts=rows,synthesize,train", "gpu_check"
    )
    assert [row["result"] for row in rows if row["part"] == "rows"] == ["passed", "passed"]
    assert [row["part"] for row in rows if row["result"].endswith("%")] == ["synthesize", "train"]
    assert {row["setting"] for row in rows} == {"small"}
    seconds = {row["stage"]: float(row["seconds"]) for row in rows}
    stages = seconds["release"] + seconds["fit"] + seconds["sample"]
    assert seconds["files to images"] == pytest.approx(stages, rel=0.01, abs=1)


def test_the_utility_benchmark_keeps_its_runs(run, celeba, resnet, monkeypatch):
    arguments = (
        f"benchmark_utility --train={celeba} --test={celeba} --methods=real,dp_merf --epsilons=10 "
        f"--per_class=4 --imbalance=2 --test_images=4 {_TINY_RUN}"
    )
    rows = run(arguments, "benchmark_utility")
    assert [row["method"] for row in rows] == ["real", "dp_merf"]
    assert {float(row["accuracy"]) for row in rows} <= {0, 0.25, 0.5, 0.75, 1}  # Of four images.
    monkeypatch.setattr(vpntk_jax, "release", None)
    assert run(arguments, "benchmark_utility") == rows


def test_a_pretrained_generator_loads_from_its_folder(run, photos, tmp_path):
    arguments = f"pretrain_generator --data={photos} --steps=4 --batch_size=4"
    losses = run(arguments, "pretraining")
    assert float(losses[-1]["loss"]) < float(losses[1]["loss"])  # The discriminator's.
    assert load_generator(tmp_path).size == 32
    with pytest.raises(vpntk_jax.InputError, match="prompts may depend on it"):
        run(arguments)
