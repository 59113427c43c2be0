"""Time and peak memory against the number of images and of classes, on random images."""

import pathlib
import tempfile

import numpy as np
from absl import flags

from experiments import reporting, whole_runs

IMAGES = flags.DEFINE_list("images", "50000,500000", "Sizes for the release alone.")
METHOD = flags.DEFINE_string("method", "default", "Of those releases.")
CLASSES = flags.DEFINE_list("classes", "10,100", "Numbers of classes for the whole job.")
JOB_IMAGES = flags.DEFINE_integer("job_images", 2000, "The data's size for the whole job.")
STEPS = flags.DEFINE_integer("steps", 100, "Of its fit.")


def measured(command: str, images: int, classes: int, *options: str) -> reporting.Row:
    """In a process of its own, so that its peak memory is its own."""
    with tempfile.TemporaryDirectory() as folder:
        data, random = pathlib.Path(folder, "data.npz"), np.random.default_rng(reporting.SEED.value)
        pixels = random.integers(256, size=(images, 8, 8), dtype=np.uint8)
        np.savez(data, images=pixels, labels=np.arange(images) % classes)
        given = [f"--data={data}", "--epsilon=1", "--channels=1", f"--out={folder}/run", *options]
        names = ",".join(map(str, range(classes)))
        usage = whole_runs.measure([command, *given, f"--classes={names}", "--ledger=none"])
    case = {"command": command, "images": images, "classes": classes}
    return case | usage.columns()


def main() -> None:
    rows = [
        measured("release", int(count), 2, f"--method={METHOD.value}") for count in IMAGES.value
    ]
    options = (f"--steps={STEPS.value}", "--count=1000")
    rows += [measured("synthesize", JOB_IMAGES.value, int(k), *options) for k in CLASSES.value]
    reporting.write_table("benchmark_scale", rows)


if __name__ == "__main__":
    reporting.run(main)
