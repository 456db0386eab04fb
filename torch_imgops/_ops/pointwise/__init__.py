"""The pointwise ops. These modules serve every row of ``_core/pointwise_table.py``.

``rules`` has what the three kinds of call share: ``forward`` makes a new result, ``out`` writes
into a given one, and ``backward`` computes the gradients.
"""
