"""What all ops share: registration, autograd, the choice of back end and the plan cache."""

try:
    from . import fast_path as fast_path
except Exception:  # a private name that it uses is missing or has changed
    fast_path = None  # type: ignore[assignment]
try:
    from . import shortcuts as shortcuts
except Exception:
    shortcuts = None  # type: ignore[assignment]
