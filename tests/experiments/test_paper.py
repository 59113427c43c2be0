from unittest import mock

import pytest

import vpntk_jax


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
    run, celeba, name, rows, releases, fits, monkeypatch, tmp_path
):
    """With stand-ins for the four stages, since every choice would compile a program."""
    stages = ("release", "fit", "sample", "evaluate")
    calls = {stage: mock.create_autospec(getattr(vpntk_jax, stage)) for stage in stages}
    calls["evaluate"].return_value = {"accuracy": 0.5, "balanced_accuracy": 0.5, "model": "a CNN"}
    for stage, stand_in in calls.items():
        monkeypatch.setattr(vpntk_jax, stage, stand_in)
    assert len(run(f"{name} --celeba={celeba} --tasks=gender", name)) == rows
    spends, fitted = ([call.kwargs for call in calls[s].call_args_list] for s in stages[:2])
    assert len({options["out"] for options in spends}) == releases
    assert {(len(options["classes"]), options["ledger"]) for options in spends} == {(2, "none")}
    assert len({options.pop("out") for options in fitted}) == len(fitted) == fits
    assert len({vpntk_jax.FitConfig(**options) for options in fitted}) == fits - releases + 1
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
