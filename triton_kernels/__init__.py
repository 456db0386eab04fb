"""Triton kernels and their planners. Private: import as ``torch_imgops.triton_kernels``.

A planner takes a call's checked, non-empty tensors. It returns a function of ``(outputs, inputs)``
that fills these, or any others that lie in memory as they do.
"""

from .loss import plan_laplacian_loss, plan_laplacian_loss_gradient
from .pointwise import plan_pointwise, plan_pointwise_gradients
from .pyramid import (
    plan_pyr_down,
    plan_pyr_down_adjoint,
    plan_pyr_up,
    plan_pyr_up_add,
    plan_pyr_up_adjoint,
)

__all__ = [
    "NAME",
    "plan_laplacian_loss",
    "plan_laplacian_loss_gradient",
    "plan_pointwise",
    "plan_pointwise_gradients",
    "plan_pyr_down",
    "plan_pyr_down_adjoint",
    "plan_pyr_up",
    "plan_pyr_up_add",
    "plan_pyr_up_adjoint",
]

NAME = "Triton kernels"
