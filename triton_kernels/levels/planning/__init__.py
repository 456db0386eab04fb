"""The host's part of the engine: from a job and its shapes to kernels and launches."""

from .job import Coarse, Fine, Job, PerLevel, Sums
from .operands import Levels, as_dense, finest, in_scratch, sampled
from .schedule import LIMITS, Limits
from .shapes import Pyramid
from .sweep import Sweep, SweepPair, add_sweeps, fit, split_of
