"""Progress bars with time left, on the terminal, which is sensitive."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, total: int, done: int = 0) -> Iterator[Item]:
    """With no title, there is no bar."""
    # The delay keeps short stages silent, so that an early error is the only line.
    yield from tqdm.tqdm(
        items, title, total, initial=done, delay=2, mininterval=1, disable=not title
    )
