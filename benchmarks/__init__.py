"""Times the ops beside a memory copy and their peers: ``python -m benchmarks``."""
