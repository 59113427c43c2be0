"""A user's first `synthesize`, and the start of the binary, each in a process of its own."""

import itertools
import json
import pathlib
import shutil
import tempfile
from collections.abc import Iterator

from absl import flags

import vpntk_jax
from experiments import reporting, whole_runs

_PARTS = ("start", "synthesize", "cores")

DATA = flags.DEFINE_string("data", None, "Class folders of public images.", required=True)
PARTS = flags.DEFINE_list("parts", "start,synthesize", "`cores` sets --cores against one core.")
REPEATS = flags.DEFINE_integer("repeats", 1, "Runs of each.", lower_bound=1)
CORES = flags.DEFINE_integer("cores", 2, "For the part `cores`.", lower_bound=1)
FLAG = flags.DEFINE_multi_string("flag", [], "A flag of `synthesize`, as in --flag=--size=64.")
TEST = flags.DEFINE_string("test", None, "Real images, on which each run is scored.")
SCORING_SIZE = flags.DEFINE_integer("scoring_size", 32, "The side at which they are scored.")

flags.register_validator(PARTS, set(_PARTS).issuperset, f"must be of {','.join(_PARTS)}")


def row(what: str, usage: whole_runs.Usage, accuracy: float | None = None) -> reporting.Row:
    return {"what": what, **usage.columns(), "balanced accuracy": accuracy}


def whole_run(turn: int, core_count: int | None = None) -> reporting.Row:
    cores, accuracy = whole_runs.first_cores(core_count) if core_count else [], None
    what = f"synthesize on {core_count or 'all'} of the cores"
    usual = {
        "--epsilon": "1",
        "--classes": ",".join(vpntk_jax.PublicData(DATA.value).classes),
        "--ledger": "none",
    }
    given = {flag.partition("=")[0] for flag in FLAG.value}
    terms = [f"{name}={value}" for name, value in usual.items() if name not in given]
    with tempfile.TemporaryDirectory() as folder:
        run = pathlib.Path(folder, "run")
        command = ["synthesize", f"--data={DATA.value}", f"--out={run}", *terms, *FLAG.value]
        usage = whole_runs.measure(command, cores)
        if TEST.value:
            accuracy, name = (
                _balanced_accuracy(run),
                f"benchmark_speed_{core_count or 'all'}_{turn}",
            )
            with reporting.whole_file(pathlib.Path(reporting.OUT.value, f"{name}.png")) as draft:
                shutil.copy(run / "grid.png", draft)
    return row(what, usage, accuracy)


def _balanced_accuracy(run: pathlib.Path) -> float:
    """In a process of its own, since later runs would inherit this one's peak memory."""
    scores = run.with_name("scores.json")
    files = [f"--synthetic={run / 'images'}", f"--real={TEST.value}", f"--out={scores}"]
    scratch_alone = ["--probe_images=0", "--fine_tuning_steps=0"]
    whole_runs.measure(["evaluate", *files, f"--size={SCORING_SIZE.value}", *scratch_alone])
    return json.loads(scores.read_text("utf-8"))["balanced_accuracy"]


def measured(turn: int) -> Iterator[reporting.Row]:
    if "start" in PARTS.value:
        # A child's peak is at least its parent's, which would hide so small a one.
        yield {**row("vpntk --help", whole_runs.measure(["--help"])), "peak MB": None}
    if "synthesize" in PARTS.value:
        yield whole_run(turn)
    if "cores" in PARTS.value:
        yield from (whole_run(turn, count) for count in (CORES.value, 1))


def main() -> None:
    rows = []
    # In turns, so that a machine that slows down harms all alike.
    for found in itertools.chain.from_iterable(map(measured, range(REPEATS.value))):
        rows.append(found)
        reporting.save_table("benchmark_speed", rows)  # A run that is cut off leaves its rows.
    reporting.write_table("benchmark_speed", rows)


if __name__ == "__main__":
    reporting.run(main)
