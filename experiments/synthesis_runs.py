"""Whole synthesis runs on PUBLIC benchmark data. Each is kept, so a killed experiment goes on."""

import json
import pathlib
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from absl import flags

import vpntk_jax
from experiments import reporting

Data = str | pathlib.Path | tuple[np.ndarray, np.ndarray]

QUALITY = flags.DEFINE_string("quality", "fast", "Of the runs.")
STEPS = flags.DEFINE_integer("steps", None, "Of each fit, to scale it down.")
IMAGES_PER_STEP = flags.DEFINE_integer("images_per_step", None, "Of each fit, likewise.")
COUNT = flags.DEFINE_integer("count", None, "Samples of each run, to scale it down.")
PROTOCOL = flags.DEFINE_string("protocol", "small", "Of the evaluation.")
SCORING_STEPS = flags.DEFINE_integer("scoring_steps", None, "Of the evaluation, to scale it down.")
SCORING_SIZE = flags.DEFINE_integer("scoring_size", 64, "Larger images are scored at this size.")
TEST_IMAGES = flags.DEFINE_integer("test_images", None, "Score on this many, to scale it down.")
FINE_TUNING_STEPS = flags.DEFINE_integer("fine_tuning_steps", 0, "Of a pretrained scorer, if any.")
PROBE_IMAGES = flags.DEFINE_integer("probe_images", 1000, "For the probe and the distances.")


class Task(NamedTuple):
    name: str
    train: Data
    test: Data
    reading: Mapping[str, Any] = {}
    test_name: str = ""  # Keeps one run's scores on validation and test images apart.

    def shrunk(self, name: str, size: int, per_class: int, imbalance: float = 1) -> "Task":
        """With `per_class` random images of each class, and `imbalance` times fewer of half."""
        data, random = self.training(), np.random.default_rng(reporting.SEED.value)
        rows = [
            random.permutation(np.flatnonzero(data.labels == c))[
                : round(per_class / imbalance ** (c % 2))
            ]
            for c in range(len(data.classes))
        ]
        train = _arrays(data.take(np.sort(np.concatenate(rows))), size)
        return self._replace(name=f"{self.name}, {name}", train=train)

    def with_test_sample(self, size: int) -> "Task":
        """With as many test images as --test_images asks for."""
        if TEST_IMAGES.value is None:
            return self
        data = vpntk_jax.PublicData(self.test, usual_split="test", **self.reading)
        return self._replace(test=_arrays(data.sample(TEST_IMAGES.value), size))

    def training(self) -> vpntk_jax.PublicData:
        return vpntk_jax.PublicData(self.train, **self.reading_of(self.train))

    def reading_of(self, data: Data) -> Mapping[str, Any]:
        return {} if isinstance(data, tuple) else self.reading


def scored_run(task: Task, releasing: Mapping[str, Any], **fitting: Any) -> dict[str, Any]:
    """Runs with the same `releasing` share one release. Its `repeat` only tells releases apart."""
    released = _folder(task.name, {"quality": QUALITY.value, **releasing})
    fitting = {"steps": STEPS.value, "images_per_step": IMAGES_PER_STEP.value, **fitting}
    run = released.with_name(
        released.name + "," + _folder("fit", {**fitting, "count": COUNT.value}).name
    )

    def samples() -> Data:
        options = {name: value for name, value in releasing.items() if name != "repeat"}
        vpntk_jax.release(
            task.train,
            out=released,
            classes=task.training().classes,
            unit="image",
            ledger="none",
            quality=QUALITY.value,
            **options,
            **task.reading_of(task.train),
        )
        vpntk_jax.fit(released, out=run, **fitting)
        return vpntk_jax.sample(run, out=run, count=COUNT.value)

    return _scores(task, run, samples, min(releasing.get("size", 32), SCORING_SIZE.value))


def scored_real_data(task: Task) -> dict[str, Any]:
    """The ceiling: the same classifier, trained on the real images without privacy."""

    def images() -> Data:
        return _arrays(task.training(), 32)

    return _scores(task, _folder(task.name, {"real": True}), images, 32)


def _scores(task: Task, run: pathlib.Path, make: Callable[[], Data], size: int) -> dict[str, Any]:
    options: dict[str, Any] = {
        "protocol": PROTOCOL.value,
        "steps": SCORING_STEPS.value,
        "fine_tuning_steps": FINE_TUNING_STEPS.value,
        "probe_images": PROBE_IMAGES.value,
        "size": size,
    }
    scored = _folder("scored", options | {"test": TEST_IMAGES.value}).name
    path = run.parent / "scores" / task.test_name / f"{run.name},{scored}.json"
    if not path.exists():
        start, synthetic = time.perf_counter(), make()
        minutes = (time.perf_counter() - start) / 60
        reading = task.reading_of(task.test)
        scores = vpntk_jax.evaluate(synthetic, task.test, **options, **reading)
        with reporting.whole_file(path) as draft:
            draft.write_text(json.dumps(scores | {"minutes": minutes}), "utf-8")
    return json.loads(path.read_bytes())


def _arrays(data: vpntk_jax.PublicData, size: int) -> Data:
    return data.pixels(size), np.array(data.classes)[data.labels]


def _folder(name: str, options: Mapping[str, Any]) -> pathlib.Path:
    given = [f"{key}={value}" for key, value in sorted(options.items()) if value is not None]
    return pathlib.Path(reporting.OUT.value, ",".join([name, *given]).replace("/", "_"))
