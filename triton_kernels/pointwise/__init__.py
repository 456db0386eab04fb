"""The pointwise engine: two kernels that move data, and the formulas that they apply."""
