"""The reductions. These modules serve every row of ``_core/reduction_table.py``."""
