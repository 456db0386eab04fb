"""What the level engine is told of a job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton

from .loop import level_kernel
from .walk import walk


@dataclass(frozen=True, eq=False)
class Job:
    """What happens at each level. `walk` says how the directions and the epilogue work together."""

    name: str  # of its kernels in a profile
    epilogue: triton.JITFunction | None = None
    shrinks: bool = False  # whether it filters the fine level down
    expands: bool = True  # whether it filters the coarse level up
    ascends: bool = False  # whether it goes from coarse to fine, and so loads the coarse level
    adjoint: bool = False  # whether each filter is the adjoint of the other's usual one
    scales_by_mask: bool = False  # whether any mask multiplies the fine level as that is loaded
    mask_pyramid: bool = False  # whether it takes `Operands.masks`
    # Whether a level is the mean of the valid pixels. The mask's pyramid then weighs what the job
    # shrinks, and divides the coarse level. What lies under a zero is left out.
    means: bool = False
    checks_difference: bool = False  # whether ``fine - other`` counts as 0 unless it is usable
    merges: bool = False  # whether a thread goes through all the layers of a stack
    # Which sums of its terms each program stores: one for the "launch", weighted by level, or one
    # for each "level", or there one for each "thread".
    sums_by: str | None = None
    longest_strip: int = 32  # a long one spends less on its halo
    # Declares its `weights`, `extras` and `options`, from the coarse dtype, for one level.
    declare: Callable[[torch.dtype], dict[str, Any]] = lambda dtype: {}
    strip: triton.JITFunction = walk  # makes a strip
    walks: bool = True  # whether that calls `walk`, whose first few steps only fill its registers
    kernel: triton.JITFunction = level_kernel  # a job's own calls `run_levels`


class Dtypes(NamedTuple):
    """Of a launch's operands. None is for one that it lacks."""

    fine: torch.dtype
    coarse: torch.dtype
    out: torch.dtype | None = None
    other: torch.dtype | None = None
    mask: torch.dtype | None = None
    rest: torch.dtype | None = None
    usable: torch.dtype | None = None
