"""The pieces of a page. All text is escaped, except what these functions themselves return."""

import base64
import html
import io
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from vpntk_jax import storage

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c1c1c; background: #fff; overflow-wrap: anywhere }
table { border-collapse: collapse; max-width: 100% }
th, td { text-align: left; padding: .25rem 1rem .25rem 0; border-bottom: 1px solid #ddd }
th, td:first-child { overflow-wrap: break-word }
img { max-width: 100%; display: block } td img { width: 48rem; image-rendering: pixelated }
.notice { background: #eaf2fb; border-left: 4px solid #27609e; padding: .75rem 1rem }
.warning { background: #fdf0e3; border-left: 4px solid #b45309; padding: .75rem 1rem }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Text that is HTML already."""


def element(tag: str, *children: object, style: str | None = None) -> Markup:
    inner = "".join(c if isinstance(c, Markup) else html.escape(str(c)) for c in children)
    attribute = f' class="{style}"' if style else ""
    return Markup(f"<{tag}{attribute}>{inner}</{tag}>\n")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    head = element("tr", *(element("th", cell) for cell in header))
    return element("table", head, *(element("tr", *(element("td", c) for c in r)) for r in rows))


def strip(pictures: Sequence[Image.Image], columns: int, description: str) -> Markup:
    """Pictures side by side, at most 128 px each."""
    side = min(pictures[0].width, 128)
    sheet = Image.new("RGB", (side * columns, side), "white")
    for column, picture in enumerate(pictures):
        sheet.paste(picture.resize((side, side)), (column * side, 0))
    sheet.save(content := io.BytesIO(), "png")
    return _image(content, description)


def curve(values: np.ndarray, x: str, y: str) -> Markup:
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.plot(np.arange(1, len(values) + 1), values, ".-" if len(values) < 50 else "-", linewidth=1)
    figure.savefig(content := io.BytesIO(), format="png", dpi=100, metadata={"Software": None})
    return _image(content, f"{y} by {x}")


def write_page(path: storage.PathLike, title: str, body: Iterable[Markup]) -> None:
    head = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
    )
    style, content = element("style", Markup(_STYLE)), element("body", element("h1", title), *body)
    page = f"{head}{element('title', title)}{style}{content}</html>\n"
    storage.write_bytes(path, page.encode(errors="backslashreplace"))


def _image(png: io.BytesIO, description: str) -> Markup:
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return Markup(f'<img alt="{html.escape(description)}" src="{source}">')
