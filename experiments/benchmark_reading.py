"""How fast a release's images are read: the check and every pass, without any model."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
from absl import flags
from PIL import Image
from sklearn.datasets import load_sample_images

from experiments import reporting

DATA = flags.DEFINE_string("data", None, "A folder of images, in place of generated JPEGs.")
BASELINE = flags.DEFINE_string("baseline", None, "A checkout of commit 4876c63, to time beside.")
IMAGES = flags.DEFINE_integer("images", 40, "JPEGs to generate.")
MEGAPIXELS = flags.DEFINE_float("megapixels", 12, "Of each.")
GRAIN = flags.DEFINE_float("grain", 4, "Their sensor noise in levels, which sets the files' size.")
SIZES = flags.DEFINE_list("sizes", "32,64,32,64,32,64,32,64", "The side in each of our passes.")

_BASELINE_SIZES = ("32", "32")  # Its release made two passes.
# Runs in either checkout, so it uses only what both have.
_PROGRAM = """
import json, sys, time
import numpy as np
from vpntk_jax.data.batches import batches
from vpntk_jax.data.sources.opening import open_images

sizes, start, cpu = list(map(int, sys.argv[2:])), time.perf_counter(), time.process_time()
source = open_images(sys.argv[1])
if hasattr(source, "keep"):
    source.keep(*((size, 3) for size in sizes))
source.check()
labels = np.zeros(len(source.names), int)
for size in sizes:
    for _ in batches(source, labels, size=size, channels=3, batch_size=64, title="Reading"):
        pass
print(json.dumps([len(labels), time.perf_counter() - start, time.process_time() - cpu]))
"""


def write_photographs(folder: pathlib.Path) -> None:
    """scikit-learn's two sample photographs, enlarged to 4:3."""
    random, unit = np.random.default_rng(reporting.SEED.value), (MEGAPIXELS.value * 1e6 / 12) ** 0.5
    width, height = round(4 * unit), round(3 * unit)
    for first, photograph in enumerate(load_sample_images().images):
        large = np.asarray(Image.fromarray(photograph).resize((width, height)))
        grain = GRAIN.value * random.standard_normal((height, width, 1), np.float32)
        path = folder / f"{first}.jpg"
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
        for number in range(first + 2, IMAGES.value, 2):
            (folder / f"{number}.jpg").write_bytes(path.read_bytes())


def measured(name: str, checkout: str, data: str, sizes: list[str]) -> reporting.Row:
    command = [sys.executable, "-c", _PROGRAM, os.path.abspath(data), *sizes]
    images, seconds, cpu = json.loads(subprocess.check_output(command, cwd=checkout))
    sizes_on_disk = [p.stat().st_size for p in pathlib.Path(data).rglob("*") if p.is_file()]
    speeds = {"MB a file": float(np.mean(sizes_on_disk)) / 1e6}
    speeds |= {"images a second": images / seconds, "images a CPU second": images / cpu}
    return {"code": name, "passes": len(sizes), "images": images} | speeds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if DATA.value is None:
            write_photographs(pathlib.Path(folder))
        data, here = DATA.value or folder, str(pathlib.Path(__file__).parents[1])
        rows = [measured("ours", here, data, SIZES.value)]
        if BASELINE.value:
            rows.append(measured("baseline", BASELINE.value, data, list(_BASELINE_SIZES)))
    reporting.write_table("benchmark_reading", rows)


if __name__ == "__main__":
    reporting.run(main)
