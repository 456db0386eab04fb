"""The host's part of the engine: from a job and its shapes to kernels and launches."""

from .job import Coarse, Fine, Job, PerLevel, Sums
from .layers import layers_of_stack, layers_sharing
from .operands import ABSENT, KeptLevels, Levels, as_dense, finest, in_scratch, sampled
from .partial_sums import PartialSums
from .schedule import LIMITS, Limits
from .shapes import Pyramid
from .sweep import Sweep, SweepPair, add_sweeps, fit, split_of
