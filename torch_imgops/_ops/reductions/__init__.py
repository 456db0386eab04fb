"""The reductions. ``table`` lists them, and the other modules serve every row of it."""
