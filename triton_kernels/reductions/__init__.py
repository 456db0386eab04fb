"""The reduction engine: one kernel, on the pointwise engine's formulas and addressing."""
