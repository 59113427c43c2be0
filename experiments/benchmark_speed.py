"""Each hot path beside what it is measured against, in one run.

`sums` needs the `benchmark` extra, or --nopeers. `commit` and `cores` time whole runs.
"""

import functools
import itertools
import json
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import opendp.prelude as dp
from absl import flags

import vpntk_jax
from experiments import reporting, whole_runs
from vpntk_jax.classifier.labeller import labeller_features
from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.disk import storage
from vpntk_jax.embedding.networks import ntk_factors, random_network
from vpntk_jax.errors import require_choice
from vpntk_jax.files.release import Release, read_release
from vpntk_jax.models.backbones.loading import reload_backbone
from vpntk_jax.models.generators.loading import load_generator
from vpntk_jax.presets.quality import QUALITIES
from vpntk_jax.privacy.noise import NoiseSource
from vpntk_jax.privacy.report import Purpose
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import rows_of
from vpntk_jax.privacy.sums import Query, clipped_sums
from vpntk_jax.runtime.devices import overlapped

DATA = flags.DEFINE_string("data", None, "Class folders of public JPEG files.", required=True)
PARTS = flags.DEFINE_list("parts", "sums,release,fit,noise,start", "What to measure.")
ROWS = flags.DEFINE_integer("rows", 10_000, "Of the NTK sums.")
SLOW_ROWS = flags.DEFINE_integer("slow_rows", 10_000, "For their slow forms, whose time is scaled.")
FIT_STEPS = flags.DEFINE_integer("fit_steps", 100, "Of the fit that is timed.")
PEERS = flags.DEFINE_boolean("peers", True, "Whether `sums` times PyTorch too.")
REPEATS = flags.DEFINE_integer("repeats", None, "Timed calls of each, in place of the usual few.")
AGAINST = flags.DEFINE_string("against", None, "For `commit`: a checkout of the other commit.")
CHECKOUT = flags.DEFINE_string("checkout", str(whole_runs.THIS_CHECKOUT), "Ours, in whole runs.")
CORES = flags.DEFINE_integer("cores", 2, "Of the whole runs; `cores` sets them against one.")
FLAG = flags.DEFINE_multi_string("flag", [], "A flag of `synthesize`, as in --flag=--size=64.")
TEST = flags.DEFINE_string("test", None, "Real images, on which this code scores each whole run.")
SCORING_SIZE = flags.DEFINE_integer("scoring_size", 32, "The side at which they are scored.")

_CLASSES, _FEATURES = 10, 512
_TIMED_BATCHES = 40


class Timing(NamedTuple):
    seconds: float
    compiling: float = 0.0  # What a first call took beyond that.
    peak_megabytes: int | None = None
    balanced_accuracy: float | None = None

    def times(self, factor: float) -> "Timing":
        return Timing(self.seconds * factor, self.compiling)


def timed(work: Callable[[], Any], repeats: int = 3) -> Timing:
    """The fastest of `repeats` calls after a first."""
    seconds = []
    for _ in range(1 + (REPEATS.value or repeats)):
        start = time.perf_counter()
        jax.block_until_ready(work())
        seconds.append(time.perf_counter() - start)
    return Timing(min(seconds[1:]), max(seconds[0] - min(seconds[1:]), 0))


def row(what: str, ours: Timing, against: str, theirs: Timing) -> reporting.Row:
    return {
        "what": what,
        "seconds": ours.seconds,
        "compiling": ours.compiling,
        "against": against,
        "its seconds": theirs.seconds,
        "its compiling": theirs.compiling,
        "ours / its": ours.seconds / theirs.seconds,
        "peak MB": ours.peak_megabytes,
        "its peak MB": theirs.peak_megabytes,
        "balanced accuracy": ours.balanced_accuracy,
        "its balanced accuracy": theirs.balanced_accuracy,
    }


def sums() -> Iterator[reporting.Row]:
    random = np.random.default_rng(0)
    network = random_network("relu", random, _FEATURES, 0, _FEATURES**-0.5)
    inputs = random.standard_normal((ROWS.value, 1, _FEATURES), np.float32)
    labels = random.integers(_CLASSES, size=ROWS.value)
    query = Query(
        purpose=Purpose.EMBEDDING,
        share=1,
        shape=network.parameters.shape,
        fill=True,
        classes=_CLASSES,
    )

    def factors(network: Any, batch: Any, ntk: str) -> Any:
        return {"q": ntk_factors(network, batch["inputs"], ntk)}

    def ours(ntk: str, count: int, batch_size: int, repeats: int) -> Timing:
        rows, size = rows_of(labels[:count], inputs=inputs[:count]), min(batch_size, count)
        program = RowProgram(factors, network, ntk=ntk)  # Its row check counts as compiling.
        return timed(lambda: clipped_sums({"q": query}, rows.batches(size), program), repeats)

    few = min(SLOW_ROWS.value, ROWS.value)
    fast, scale = ours("fast", ROWS.value, 2000, 3), ROWS.value / few
    yield row("NTK class sums", fast, "our vmap(grad)", ours("autodiff", few, 20, 1).times(scale))
    if not PEERS.value:
        return
    from experiments import peers

    for name, slow in {
        "PyTorch, one autograd call an example": peers.ntk_sums_by_loop,
        "torch.func.vmap(grad)": peers.ntk_sums_by_vmap,
    }.items():
        theirs = timed(functools.partial(slow, inputs[:few, 0], labels[:few]), 1)
        yield row("NTK class sums", fast, name, theirs.times(scale))


def _read_release(folder: pathlib.Path) -> Release:
    return read_release(storage.load(folder / "release.safetensors", "release"))


def release() -> Iterator[reporting.Row]:
    """One first run, with its compiling, against as many images through its backbones alone."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        vpntk_jax.release(DATA.value, epsilon=1, out=folder)
        whole, released = Timing(time.perf_counter() - start), _read_release(pathlib.Path(folder))
    assert released.labeller is not None
    backbone, labeller = map(reload_backbone, (released.backbone, released.labeller.backbone))
    batch_size = batch_size_for(released.labeller.backbone.input_size)
    stages = jax.jit(lambda b, x: b.stages(x)[-1])
    count = len(open_images(DATA.value).names)
    batches = [np.zeros((batch_size, 32, 32, 3), np.float32)] * min(count, _TIMED_BATCHES)

    def both(images: np.ndarray) -> list[jax.Array]:
        return [stages(backbone, images), labeller_features(labeller, images)]

    passes = timed(lambda: list(overlapped(both, batches)), 1)
    bare = passes.times(count / batch_size / len(batches))
    yield row(f"release of {count:,} files", whole, "one pass of each backbone", bare)


def fit() -> Iterator[reporting.Row]:
    """A whole fit of prompts, with its loading and its checkpoints, over its number of steps."""
    batch_size = QUALITIES["fast"].prompting.images_per_step
    options: dict[str, Any] = {"generator": "plain32", "mapping": "random"}
    with tempfile.TemporaryDirectory() as folder:
        run = pathlib.Path(folder, "run")
        vpntk_jax.release(DATA.value, epsilon=1, out=run)
        backbone = reload_backbone(_read_release(run).backbone)
        paths = (pathlib.Path(folder, str(number)) for number in itertools.count())
        whole = timed(
            lambda: vpntk_jax.fit(run, out=next(paths), steps=FIT_STEPS.value, **options), 1
        )

    @jax.jit
    @jax.grad
    def alone(inputs: tuple, generator: Any, backbone: Any) -> Any:
        return sum(jnp.mean(maps**2) for maps in backbone.stages(generator(*inputs)))

    generator = load_generator("plain32")
    prompts = {site: jnp.zeros(shape) for site, shape in generator.prompt_sites.items()}
    latents = jnp.ones((batch_size, generator.latent_size))
    bare = timed(lambda: alone((latents, prompts), generator, backbone), 8)
    step = whole.times(1 / FIT_STEPS.value)
    yield row("fit step", step, "generator and backbone, both ways", bare)


def noise() -> Iterator[reporting.Row]:
    source, count = NoiseSource(), min(50 * SLOW_ROWS.value, 50_000)
    ours = timed(lambda: source.discrete_gaussian(2**36, 1_000_000))
    dp.enable_features("contrib")
    domain = dp.vector_domain(dp.atom_domain(T=float, nan=False), size=count)
    # On the coarser grid, at which opendp is fastest.
    exact = dp.m.make_gaussian(domain, dp.l2_distance(T=float), scale=1.0, k=-40)
    theirs = timed(lambda: len(exact(np.zeros(count))), 1)
    yield row("a million noise values", ours, "opendp", theirs.times(1e6 / count))


def start() -> Iterator[reporting.Row]:
    for arguments in (["--help"], ["synthesize", "--no_such_flag"]):
        command = [sys.executable, "-m", "vpntk_jax", *arguments]
        ours = timed(functools.partial(subprocess.run, command, capture_output=True))
        yield row(" ".join(["vpntk", *arguments]), ours, "one second", Timing(1.0))


@functools.cache
def whole_run(checkout: pathlib.Path, core_count: int, turn: int) -> Timing:
    """Each `turn` is a run of its own, which both parts share."""
    cores = whole_runs.first_cores(core_count)
    with tempfile.TemporaryDirectory() as folder:
        run = pathlib.Path(folder, "run")
        command = ["synthesize", f"--data={DATA.value}", "--epsilon=1", f"--out={run}", *FLAG.value]
        usage, accuracy = whole_runs.measure(command, checkout, cores), None
        if TEST.value:
            accuracy = _balanced_accuracy(run)
            name = f"benchmark_speed_{checkout.name}_{core_count}_{turn}.png"
            grid = (run / "grid.png").read_bytes()
            storage.write_bytes(pathlib.Path(reporting.OUT.value, name), grid)
    return Timing(usage.seconds, 0, usage.peak_megabytes, accuracy)


def _balanced_accuracy(run: pathlib.Path) -> float:
    """In a process of its own, since later runs would inherit this one's peak memory."""
    scores = run.with_name("scores.json")
    files = [f"--synthetic={run / 'images'}", f"--real={TEST.value}", f"--out={scores}"]
    whole_runs.measure(["evaluate", *files, f"--size={SCORING_SIZE.value}", "--probe_images=0"])
    return json.loads(scores.read_text("utf-8"))["balanced_accuracy"]


def whole_runs_against(name: str, other: pathlib.Path, its_cores: int) -> Iterator[reporting.Row]:
    """In turns, so that a machine that slows down harms both sides."""
    own = whole_runs.checkout_at(CHECKOUT.value)
    for turn in range(REPEATS.value or 1):
        ours, theirs = whole_run(own, CORES.value, turn), whole_run(other, its_cores, turn)
        yield row(f"synthesize on {CORES.value} of the cores", ours, name, theirs)


def commit() -> Iterator[reporting.Row]:
    if AGAINST.value is None:
        raise vpntk_jax.InputError("the part `commit` needs --against=CHECKOUT")
    return whole_runs_against(AGAINST.value, whole_runs.checkout_at(AGAINST.value), CORES.value)


def cores() -> Iterator[reporting.Row]:
    return whole_runs_against("one core", whole_runs.checkout_at(CHECKOUT.value), 1)


def main() -> None:
    known = (sums, release, fit, noise, start, commit, cores)
    parts = {part.__name__: part for part in known}
    for name in PARTS.value:
        require_choice("parts", name, parts)
    rows = []
    # The list checks every part's flags first. A run that is cut off leaves its rows.
    for measured in itertools.chain(*[parts[name]() for name in PARTS.value]):
        rows.append(measured)
        reporting.save_table("benchmark_speed", rows)
    reporting.write_table("benchmark_speed", rows)


if __name__ == "__main__":
    reporting.run(main)
