import csv
from unittest import mock

import jax
import pytest

import vpntk_jax


@pytest.fixture
def suite(tmp_path):
    """A folder of tests that stand in for ours, which this suite already runs."""

    def write(name, body):
        folder = tmp_path / "suite"
        folder.mkdir()
        (folder / "test_unmarked.py").write_text("import a_package_that_is_missing\n")
        marked = f"import pytest\n@pytest.mark.sensitivity\ndef test_bound(): {body}\n"
        (folder / f"test_{name}.py").write_text(marked)
        (folder / "pytest.ini").write_text("[pytest]\nmarkers = sensitivity\n")
        return folder

    return write


def test_the_gpu_check_runs_both_jobs_on_a_cpu(
    run, stages, stripes, write_folder, resnet, tmp_path
):
    for split in ("train", "test"):
        write_folder(tmp_path / "data" / split, *(part[::10] for part in stripes))
    rows = run(
        f"gpu_check --small --data={tmp_path}/data --parts=rows,synthesize,train", "gpu_check"
    )
    assert [row["result"] for row in rows if row["part"] == "rows"] == ["passed", "passed"]
    assert [row["part"] for row in rows if row["result"].endswith("%")] == ["synthesize", "train"]
    assert {row["setting"] for row in rows} == {"small"}
    seconds = {row["stage"]: float(row["seconds"]) for row in rows}
    parts = seconds["release"] + seconds["fit"] + seconds["sample"]
    assert seconds["files to images"] == pytest.approx(parts, rel=0.01, abs=1)


def test_the_costly_parts_ask_for_their_settings(run, stages, monkeypatch):
    monkeypatch.setattr(vpntk_jax, "release", release := mock.create_autospec(vpntk_jax.release))
    run("gpu_check --small --parts=standard,full")
    assert (
        release.call_args.args == ("digits",) and release.call_args.kwargs["quality"] == "standard"
    )
    assert release.call_args.kwargs["classes"] == tuple("0123456789")
    asked = [
        (images.parent.name, real, options.get("quality"), options.get("protocol"))
        for (images, real), options in stages.evaluate.call_args_list
    ]
    assert asked == [
        ("standard", "digits:test", "standard", None),
        ("standard", "digits:test", None, "full"),
    ]


@pytest.mark.parametrize(("outcome", "body"), [("failed", "1 / 0"), ("skipped", "pytest.skip()")])
def test_a_sensitivity_test_that_does_not_pass_fails_the_check(run, suite, outcome, body, tmp_path):
    with pytest.raises(SystemExit, match=r"failed on .*: sensitivity"):
        run(f"gpu_check --small --parts=sensitivity --tests={suite(outcome, body)}")
    assert f",1 {outcome}," in (tmp_path / "gpu_check.csv").read_text(encoding="utf-8")


def test_a_run_that_is_cut_off_leaves_its_rows(run, suite, monkeypatch, tmp_path):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(vpntk_jax, "train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(f"gpu_check --small --parts=sensitivity,train --tests={suite('cut', 'assert 1 < 2')}")
    with (tmp_path / "gpu_check.csv").open(encoding="utf-8") as lines:
        assert [row["result"] for row in csv.DictReader(lines)] == ["1 passed"]


def test_a_folder_without_splits_is_refused(run, photos):
    with pytest.raises(vpntk_jax.InputError, match="train/ and test/"):
        run(f"gpu_check --small --data={photos}")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="this machine has an accelerator")
def test_a_cpu_is_not_taken_for_a_gpu(run, tmp_path):
    with pytest.raises(vpntk_jax.InputError, match="only a CPU"):
        run("gpu_check")
    assert not list(tmp_path.iterdir())
