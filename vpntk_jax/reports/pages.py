"""Renders the templates. They escape all text, and a page loads nothing but what it holds."""

import base64
import html
import io
import pathlib
import re

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from vpntk_jax.disk import storage
from vpntk_jax.reports.figures import strip

# An underscore inside a word means nothing to Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def write_page(
    path: storage.PathLike, template: str, *, sensitive: bool = False, **values: object
) -> None:
    environment = _MARKDOWN if template.endswith(".md") else _ENVIRONMENT
    page = environment.get_template(template).render(values)
    storage.write_bytes(path, page.encode(errors="backslashreplace"), sensitive=sensitive)


def last_part(path: str) -> str:
    """Splits at either kind of slash, since the path may come from another system."""
    return pathlib.PureWindowsPath(path).name or path


def _data_uri(image: Image.Image | Figure) -> str:
    content = io.BytesIO()
    if isinstance(image, Figure):
        image.savefig(content, format="png", dpi=144, metadata={"Software": None})
    else:
        image.save(content, "png")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def _markdown_text(value: object) -> Markup:
    if isinstance(value, Markup):
        return value
    line = " ".join(str(value).splitlines())
    return Markup(html.escape(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", line), quote=False))


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters |= {
    "data_uri": _data_uri,
    "last_part": last_part,
    "shown": format,
    "strip": strip,
}
# With a cache of its own, since templates that both kinds import are compiled with the escape.
_MARKDOWN = _ENVIRONMENT.overlay(finalize=_markdown_text, cache_size=10)
