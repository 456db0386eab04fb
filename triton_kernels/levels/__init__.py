"""The level engine, which makes each level of a pyramid in one pass over memory.

``jobs/`` says what is computed, ``planning/`` chooses the kernels and launches on the host, and
``device/`` runs on the GPU. Start with `Job` in ``planning/job.py``, and ``device/walk.py``.
"""
