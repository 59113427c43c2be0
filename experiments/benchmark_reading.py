"""How fast images are opened, checked and decoded, without any model."""

import pathlib
import tempfile
import time

import numpy as np
from absl import flags
from PIL import Image
from sklearn.datasets import load_sample_images

from experiments import reporting
from vpntk_jax import PublicData

DATA = flags.DEFINE_string("data", None, "A folder of images, in place of generated JPEGs.")
IMAGES = flags.DEFINE_integer("images", 40, "JPEGs to generate.")
MEGAPIXELS = flags.DEFINE_float("megapixels", 12, "Of each.")
GRAIN = flags.DEFINE_float("grain", 4, "Their sensor noise in levels, which sets the files' size.")
SIZES = flags.DEFINE_list("sizes", "32,64", "The sides to decode to, each from the start.")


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


def measured(data: str, size: int) -> reporting.Row:
    start, cpu = time.perf_counter(), time.process_time()
    images = len(PublicData(data, unlabelled=True).pixels(size))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    sizes_on_disk = [p.stat().st_size for p in pathlib.Path(data).rglob("*") if p.is_file()]
    case = {"size": size, "images": images, "MB a file": float(np.mean(sizes_on_disk)) / 1e6}
    return case | {"images a second": images / seconds, "images a CPU second": images / cpu}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if DATA.value is None:
            write_photographs(pathlib.Path(folder))
        rows = [measured(DATA.value or folder, int(size)) for size in SIZES.value]
    reporting.write_table("benchmark_reading", rows)


if __name__ == "__main__":
    reporting.run(main)
