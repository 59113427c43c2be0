from unittest import mock

import pytest

import vpntk_jax


def test_the_utility_benchmark_keeps_its_runs(run, stages, celeba, resnet, tmp_path):
    arguments = (
        f"benchmark_utility --train={celeba} --test={celeba} --methods=real,dp_merf --epsilons=10 "
        "--per_class=4 --imbalance=2 --test_images=3"
    )
    rows = run(arguments, "benchmark_utility")
    assert [(r["method"], r["worst class"]) for r in rows] == [
        ("real", "0.25"),
        ("dp_merf", "0.25"),
    ]
    release = vpntk_jax.Release.load(stages.fit.call_args.args[0])
    assert (release.privacy.epsilon, release.privacy.size) == (10, 4 + 2)
    assert stages.evaluate.call_args.args[1][0].shape == (3, 32, 32, 3)
    assert run(arguments, "benchmark_utility") == rows and stages.fit.call_count == 1


@pytest.mark.parametrize(
    ("name", "rows", "releases", "fits"),
    [
        ("paper_methods", 3, 3, 3),
        ("paper_sizes", 6, 6, 6),
        ("paper_losses", 3, 1, 3),
        ("paper_sweeps", 24, 2, 19),
    ],
)
def test_a_table_of_the_paper_fits_each_choice_once(
    run, stages, celeba, name, rows, releases, fits, monkeypatch, tmp_path
):
    monkeypatch.setattr(vpntk_jax, "release", release := mock.create_autospec(vpntk_jax.release))
    assert len(run(f"{name} --celeba={celeba} --tasks=gender", name)) == rows
    spends = [call.kwargs for call in release.call_args_list]
    assert len({options["out"] for options in spends}) == releases
    assert {(len(options["classes"]), options["ledger"]) for options in spends} == {(2, "none")}
    folders = [call.kwargs["out"] for call in stages.fit.call_args_list]
    assert len(set(folders)) == len(folders) == fits
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
