"""How an experiment starts, and how it writes its table and its plot."""

import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import app, flags
from matplotlib.figure import Figure

from vpntk_jax import InputError
from vpntk_jax.disk import storage, tables
from vpntk_jax.runtime.cpu import keep_freed_memory

Row = Mapping[str, Any]

OUT = flags.DEFINE_string("out", "runs/experiments", "The folder for the table and the plot.")
SEED = flags.DEFINE_integer("seed", 0, "Seeds the data and the simulated noise.")


def run(experiment: Callable[[], None]) -> None:
    def main(arguments: Sequence[str]) -> None:
        if len(arguments) > 1:
            raise app.UsageError(f"unexpected argument {arguments[1]!r}")
        try:
            experiment()
        except InputError as error:
            raise app.UsageError(str(error)) from error

    keep_freed_memory()
    app.run(main)


def save_table(name: str, rows: Sequence[Row]) -> pathlib.Path:
    """Writes NAME.csv."""
    cells = [[float(f"{v:.4g}") if isinstance(v, float) else v for v in r.values()] for r in rows]
    path = pathlib.Path(OUT.value) / f"{name}.csv"
    tables.write_csv(path, list(rows[0]), cells)
    return path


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
    with storage.replacing(pathlib.Path(OUT.value) / f"{name}.png") as path:
        figure.savefig(path, dpi=80)
