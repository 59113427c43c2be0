"""README.md: the data card of a synthetic folder, in the form that Hugging Face reads."""

import collections
import itertools
import pathlib
from typing import Any

from markupsafe import Markup

from vpntk_jax.files import outputs
from vpntk_jax.files.inventory import CARD_FILE, CARD_MARK
from vpntk_jax.files.sample_table import read_sample_table
from vpntk_jax.reports.pages import write_page

_is_card = outputs.mentions(CARD_MARK.encode())


def write_card(folder: pathlib.Path, **values: Any) -> None:
    outputs.require_replaceable(path := folder / CARD_FILE, _is_card)
    if table := read_sample_table(folder):
        sizes = collections.Counter(itertools.chain.from_iterable(table.labels.values()))
        mark = Markup(f"{CARD_MARK}, and replaced by each sampling. -->")
        write_page(path, "card.md", mark=mark, table=table, sizes=sizes, **values)


def remove_card(folder: pathlib.Path) -> None:
    if (path := folder / CARD_FILE).is_file() and _is_card(path):
        path.unlink()
