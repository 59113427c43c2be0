import json

import pytest

import vpntk_jax
from vpntk_jax.cli.main import main


def test_a_plan_forecasts_a_real_release(finished_run, capsys):
    plan = vpntk_jax.plan(classes=2, per_class=75, epsilon=10)
    mechanisms = json.loads((finished_run / "privacy.json").read_text())["mechanisms"]
    assert plan["noise_stddev"] == pytest.approx(mechanisms[-1]["noise_stddev"], rel=0.02)
    size = (finished_run / "release.safetensors").stat().st_size
    assert plan["release_megabytes"] == pytest.approx(size / 1e6, rel=0.05)
    assert main(["plan", "--classes=3", "--per_class=20", "--epsilon=1"]) == 0
    first = capsys.readouterr().out.splitlines()[0]
    assert "too small" in first and "About 750 images a class would do" in first


def test_a_plan_knows_that_noise_shortens_the_fit():
    small, large, larger = (
        vpntk_jax.plan(classes=2, per_class=size, epsilon=1)["cpu_minutes"]["fit"]
        for size in (200, 5000, 50_000)
    )
    assert small < large == larger
    assert (
        vpntk_jax.plan(classes=2, per_class=200, epsilon=1, steps=3000)["cpu_minutes"]["fit"]
        == large
    )


def test_a_plan_counts_persons_for_noise_and_images_for_time():
    sizes = {"classes": 2, "per_class": 1000, "epsilon": 1}
    images, persons = vpntk_jax.plan(**sizes), vpntk_jax.plan(**sizes, persons=400)
    # A fifth as many units, and a little less since their surveys take more of the budget.
    assert 5 < images["signal_to_noise"] / persons["signal_to_noise"] < 5.5
    assert persons["cpu_minutes"]["release"] == images["cpu_minutes"]["release"]


def test_a_plan_names_the_true_most_classes():
    with pytest.raises(vpntk_jax.InputError, match=r"at most \d+ classes$") as refusal:
        vpntk_jax.plan(classes=1000, per_class=100, epsilon=1)
    most = int(str(refusal.value).split()[-2])
    assert vpntk_jax.plan(classes=most, per_class=100, epsilon=1)["release_megabytes"] > 990
    with pytest.raises(vpntk_jax.InputError):
        vpntk_jax.plan(classes=most + 1, per_class=100, epsilon=1)
