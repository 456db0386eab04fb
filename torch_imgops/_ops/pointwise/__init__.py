"""The pointwise ops. ``table`` defines each one, and the other modules serve every row of it.

``rules`` has what the three kinds of call share: ``forward`` makes a new result, ``out`` writes
into a given one, and ``backward`` computes the gradients.
"""
