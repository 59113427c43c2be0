"""Keeps the compiled programs of fitting and sampling, which see nothing sensitive."""

import contextlib
import os
import pathlib
from collections.abc import Iterator

import jax
from jax.experimental.compilation_cache import compilation_cache

_MOST_BYTES = 2**30


@contextlib.contextmanager
def cached_programs() -> Iterator[None]:
    """In the user's cache folder, unless JAX has been given one."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    wanted = {
        "jax_compilation_cache_dir": str(pathlib.Path(home, "vpntk-jax")),
        "jax_compilation_cache_max_size": _MOST_BYTES,
    }
    before = {name: jax.config.values[name] for name in wanted}
    _configure(before if before["jax_compilation_cache_dir"] else wanted)
    try:
        yield
    finally:
        _configure(before)


def _configure(values: dict[str, object]) -> None:
    for name, value in values.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads the settings only once otherwise.
