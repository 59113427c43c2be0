import csv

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


def test_the_costly_parts_ask_for_their_settings(run, monkeypatch):
    """They differ from the parts that test_whole_runs.py runs in these arguments alone."""
    asked = []

    def sample(_, out, **__):
        out.mkdir()
        (out / "grid.png").touch()
        return out / "images"

    def evaluate(images, real, **options):
        asked.append((images.parent.name, real, options.get("quality"), options.get("protocol")))
        return {"accuracy": 0.5}

    monkeypatch.setattr(
        vpntk_jax, "release", lambda data, quality, **_: asked.append((data, quality))
    )
    monkeypatch.setattr(vpntk_jax, "fit", lambda *_, **__: None)
    monkeypatch.setattr(vpntk_jax, "sample", sample)
    monkeypatch.setattr(vpntk_jax, "evaluate", evaluate)
    run("gpu_check --small --parts=standard,full")
    assert asked == [
        ("digits", "standard"),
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
