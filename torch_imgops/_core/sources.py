"""Hashes the package's code, so that what is cached on disk does not outlive it."""

import functools
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any


@functools.cache
def source_digest(*names: str) -> str:
    """Return a hash of the modules in these files and folders of the package, or else in all of it.

    A version number would not do, since two installs from git can share one.
    """
    package, digest = files("torch_imgops"), hashlib.sha256()  # it may lie in a zip file
    for path in [package / name for name in names] or [package]:
        for code in _modules_in(path):
            digest.update(code)
    return digest.hexdigest()[:16]


def _modules_in(path: Any) -> Iterator[bytes]:
    if path.is_dir():
        for child in sorted(path.iterdir(), key=str):
            yield from _modules_in(child)
    elif path.name.endswith(".py"):
        yield path.read_bytes()
