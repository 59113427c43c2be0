"""How an experiment starts, and how it writes its table and its plot."""

import contextlib
import csv
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from absl import app, flags
from matplotlib.figure import Figure

import vpntk_jax

Row = Mapping[str, Any]

OUT = flags.DEFINE_string("out", "runs/experiments", "The folder for the table and the plot.")
SEED = flags.DEFINE_integer("seed", 0, "Draws samples and simulations, but no privacy noise.")


def run(experiment: Callable[[], None]) -> None:
    def main(arguments: Sequence[str]) -> None:
        if len(arguments) > 1:
            raise app.UsageError(f"unexpected argument {arguments[1]!r}")
        vpntk_jax.keep_freed_memory()
        try:
            experiment()
        except vpntk_jax.InputError as error:
            raise app.UsageError(str(error)) from error

    app.run(main)


@contextlib.contextmanager
def whole_file(path: pathlib.Path) -> Iterator[pathlib.Path]:
    """A draft that then becomes `path`, so that a killed run leaves no half of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    yield (draft := path.with_name(f".{path.name}"))
    draft.replace(path)


def save_table(name: str, rows: Sequence[Row]) -> pathlib.Path:
    """Writes NAME.csv."""
    path = pathlib.Path(OUT.value, f"{name}.csv")
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return path


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return float(f"{value:.4g}") if isinstance(value, float) else value


def spread(scores: Sequence[float], name: str = "accuracy") -> dict[str, float]:
    """The mean of repeated runs, and their range."""
    return {name: sum(scores) / len(scores), "lowest": min(scores), "highest": max(scores)}


def write_table(name: str, rows: Sequence[Row]) -> None:
    """Writes NAME.csv, and prints it."""
    print(save_table(name, rows).read_text(encoding="utf-8"), flush=True)


def write_plot(
    name: str, rows: Sequence[Row], *, x: str, y: str, line: str, panel: str, log: str = "x"
) -> None:
    """Writes NAME.png: a panel for each value of the column `panel`, a line for each of `line`."""
    panels, lines = (list(dict.fromkeys(row[key] for row in rows)) for key in (panel, line))
    columns = min(len(panels), 4 if len(panels) % 3 else 3)
    height = -(-len(panels) // columns)
    figure = Figure(figsize=(3.6 * columns + 2, 3 * height), layout="constrained")
    handles = {}
    for place, title in enumerate(panels, start=1):
        axes = figure.add_subplot(height, columns, place)
        for colour, label in enumerate(lines):
            points = [(r[x], r[y]) for r in rows if (r[panel], r[line]) == (title, label)]
            if points:
                (handles[label],) = axes.plot(*zip(*points, strict=True), f"C{colour}.-")
        axes.set_title(str(title), fontsize=10, parse_math=False)
        axes.set(xlabel=x, ylabel=y, **{f"{axis}scale": "log" for axis in log})
    figure.legend(handles.values(), map(str, handles), title=line, loc="outside right upper")
    with whole_file(pathlib.Path(OUT.value, f"{name}.png")) as path:
        figure.savefig(path, dpi=80)
