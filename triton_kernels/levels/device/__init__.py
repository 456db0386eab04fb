"""The GPU's part of the engine. It loads, filters and stores, and calls a job's formulas.

Every value is a ``[threads, n]`` tile. A thread's run of a row is a tuple of tiles: either columns,
where n is 1, or pieces, each of which is what one memory access moves.
"""
