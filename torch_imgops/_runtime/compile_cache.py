"""Keeps torch.compile's disk cache from outliving this package's code.

The cache is keyed by a graph that only names our ops. What it stores also holds their fused
formulas, their derivatives and their results' strides, any of which an upgrade may change.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .torch_private import add_to_compile_cache_key


@functools.cache
def source_digest() -> str:
    """A hash of the package's code. Two installs from git can share a version number."""
    digest = hashlib.sha256()
    package = Path(__file__).parent.parent
    # In a checkout the kernels lie behind a symlink, which `rglob` does not follow.
    for path in sorted({*package.rglob("*.py"), *(package / "triton_kernels").rglob("*.py")}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def keyed_by_source(fake: Callable[..., Any]) -> Callable[..., Any]:
    """The key is added by the fake implementation, which always runs before the cache is read."""

    def add_key_and_run(*args: Any, **options: Any) -> Any:
        add_to_compile_cache_key("torch_imgops", source_digest())
        return fake(*args, **options)

    return add_key_and_run
