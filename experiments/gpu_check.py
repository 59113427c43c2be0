"""Checks an accelerator: that the privacy bounds hold on it, and then how both jobs do on it.

Give it PUBLIC images. The table is saved after each row, and the exit status says if a part failed.
"""

import collections
import dataclasses
import pathlib
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest
from absl import flags

import vpntk_jax
from experiments import reporting

_PARTS = ["rows", "sensitivity", "synthesize", "train", "standard", "full"]
_TESTS = pathlib.Path(__file__).parents[1] / "tests"
# Targets on an H100, for CIFAR-10.
_SECONDS_TO_IMAGES = 60
_SECONDS_IN_ALL = 8 * 60

DATA = flags.DEFINE_string("data", None, "Public images in train/ and test/; else the digits.")
EPSILON = flags.DEFINE_float("epsilon", 1.0, "The budget of each job.")
WEIGHTS = flags.DEFINE_string("weights", None, "The backbones' folder, in place of the hub.")
BACKBONE = flags.DEFINE_string("backbone", None, "Of `train`, in place of its default.")
PARTS = flags.DEFINE_list("parts", _PARTS, "What to run. `full` scores the latest images.")
TESTS = flags.DEFINE_string("tests", str(_TESTS), "The folder with the sensitivity tests.")
SMALL = flags.DEFINE_boolean("small", False, "The cheapest method and a few steps, for a CPU too.")


@flags.validator("parts", f"must be of {','.join(_PARTS)}, with `full` after a part with images")
def _can_run(parts: list[str]) -> bool:
    before_full = parts[: parts.index("full")] if "full" in parts else _PARTS
    return set(parts) <= set(_PARTS) and not {"synthesize", "standard"}.isdisjoint(before_full)


class Stage(NamedTuple):
    """Yielded when a stage has ended."""

    name: str
    result: str = ""
    since_part_began: bool = False  # Its time, which is otherwise since the stage before.
    target_seconds: int | None = None


class CheckFailed(Exception):
    pass


class _Outcomes:
    """A pytest plugin that counts how the tests ended."""

    def __init__(self) -> None:
        self.counts = collections.Counter[str]()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1


@dataclasses.dataclass
class Check:
    """Each public method is a part."""

    folder: pathlib.Path
    training: str
    test: str
    images: pathlib.Path | None = None

    def rows(self) -> Iterator[Stage]:
        """Every spend begins with the row check, and refuses to go on if that fails."""
        pixels = np.random.default_rng(reporting.SEED.value).integers(256, size=(8, 32, 32, 3))
        data, classes = (pixels.astype(np.uint8), np.arange(len(pixels)) % 2), ["0", "1"]
        vpntk_jax.release(data, classes=classes, out=self.folder / "rows", **_releasing())
        yield Stage("row check of a release", "passed")
        vpntk_jax.train(data, classes=classes, out=self.folder / "rows of train", **_training())
        yield Stage("row check of a classifier", "passed")

    def sensitivity(self) -> Iterator[Stage]:
        """In this process, so on this device. A skipped test has shown nothing, and fails it."""
        # The other files would need every optional package, just to be collected.
        files = sorted(pathlib.Path(TESTS.value).rglob("test_*.py"))
        marked = [str(file) for file in files if b"mark.sensitivity" in file.read_bytes()]
        if not marked:
            raise CheckFailed(f"no sensitivity tests in {TESTS.value}")
        outcomes = _Outcomes()
        status = pytest.main(["-q", "-m", "sensitivity", *marked], plugins=[outcomes])
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.counts.items())
        if status or set(outcomes.counts) != {"passed"}:
            raise CheckFailed(counts or "no test ran")
        yield Stage("sensitivity tests", counts)

    def synthesize(self) -> Iterator[Stage]:
        return self._synthesis("fast", _SECONDS_TO_IMAGES)

    def train(self) -> Iterator[Stage]:
        out = self.folder / "model"
        model = vpntk_jax.train(self.training, classes=self._classes(), out=out, **_training())
        yield Stage("files to classifier")
        accuracy = vpntk_jax.evaluate(real=self.test, model=model, weights=WEIGHTS.value)[
            "accuracy"
        ]
        yield Stage("score", f"{accuracy:.1%}")

    def standard(self) -> Iterator[Stage]:
        return self._synthesis("standard")

    def full(self) -> Iterator[Stage]:
        yield self._score(protocol="full")

    def _classes(self) -> tuple[str, ...]:
        return vpntk_jax.PublicData(self.training).classes

    def _synthesis(self, quality: str, target_seconds: int | None = None) -> Iterator[Stage]:
        """The three stages that `vpntk_jax.synthesize` runs."""
        run, classes = self.folder / quality, self._classes()
        vpntk_jax.release(self.training, out=run, classes=classes, quality=quality, **_releasing())
        yield Stage("release")
        vpntk_jax.fit(run, out=run, weights=WEIGHTS.value, **_if_small(steps=2, images_per_step=4))
        yield Stage("fit")
        self.images = vpntk_jax.sample(run, out=run, weights=WEIGHTS.value, **_if_small(count=20))
        yield Stage("sample")
        yield Stage("files to images", since_part_began=True, target_seconds=target_seconds)
        shutil.copy(run / "grid.png", pathlib.Path(reporting.OUT.value, f"gpu_check_{quality}.png"))
        yield self._score(quality=quality)

    def _score(self, **options: Any) -> Stage:
        if self.images is None:
            raise CheckFailed("no earlier part made images")
        options |= {
            "probe_images": 0,
            "fine_tuning_steps": 0,
            "weights": WEIGHTS.value,
            **_if_small(steps=1),
        }
        accuracy = vpntk_jax.evaluate(self.images, self.test, **options)["accuracy"]
        return Stage(f"score of the {self.images.parent.name} images", f"{accuracy:.1%}")


def _if_small(**options: Any) -> dict[str, Any]:
    return options if SMALL.value else {}


def _spending() -> dict[str, Any]:
    return {"epsilon": EPSILON.value, "ledger": "none", "unit": "image", "weights": WEIGHTS.value}


def _releasing() -> dict[str, Any]:
    return _spending() | _if_small(method="dp_merf")


def _training() -> dict[str, Any]:
    if SMALL.value:
        return _spending() | {"backbone": "resnet18", "input_size": 32}
    return _spending() | {"backbone": BACKBONE.value}


def _splits() -> tuple[str, str]:
    if DATA.value is None:
        return "digits", "digits:test"
    training, test = (pathlib.Path(DATA.value, split) for split in ("train", "test"))
    if not (training.is_dir() and test.is_dir()):
        raise vpntk_jax.InputError(f"--data={DATA.value} must hold the folders train/ and test/")
    return str(training), str(test)


def main() -> None:
    start, splits = time.perf_counter(), _splits()
    device = jax.local_devices()[0]
    if device.platform == "cpu" and not SMALL.value:
        raise vpntk_jax.InputError(
            "JAX sees only a CPU, so this would be no GPU check. Install the `cuda` extra and "
            "check the driver, or pass --small for a short run on the CPU"
        )
    setting = {
        "device": f"{jax.local_device_count()} × {device.device_kind}",
        "jax": jax.__version__,
        "data": DATA.value or "digits",
        "setting": "small" if SMALL.value else "default",
    }
    rows: list[reporting.Row] = []
    failed = []

    def record(part: str, stage: Stage, seconds: float) -> None:
        times = {"seconds": seconds, "target for CIFAR-10 on an H100": stage.target_seconds}
        rows.append({"part": part, "stage": stage.name, "result": stage.result} | times | setting)
        reporting.save_table("gpu_check", rows)
        target = f"(target for CIFAR-10: {stage.target_seconds} s)" if stage.target_seconds else ""
        print(f"{part}, {stage.name}: {seconds:.1f} s {stage.result}{target}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        check = Check(pathlib.Path(folder), *splits)
        for part in PARTS.value:
            if not SMALL.value:  # Each part's time includes compiling, as a first run's does.
                jax.clear_caches()
                jax.config.update("jax_compilation_cache_dir", f"{folder}/compiled for {part}")
            began = last = time.perf_counter()
            try:
                for stage in getattr(check, part)():
                    now = time.perf_counter()
                    record(part, stage, now - (began if stage.since_part_began else last))
                    last = now
            except Exception as error:  # The other parts still have something to tell.
                traceback.print_exc()
                record(part, Stage("failed", str(error)), time.perf_counter() - last)
                failed.append(part)
    target = _SECONDS_IN_ALL if set(PARTS.value) == set(_PARTS) else None
    record("all", Stage("total", target_seconds=target), time.perf_counter() - start)
    if failed:
        sys.exit(f"These parts failed on {setting['device']}: {', '.join(failed)}")


if __name__ == "__main__":
    reporting.run(main)
