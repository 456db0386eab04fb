"""The kernel tests rely on the interpreter to notice stray accesses."""

import pytest
import torch

from tests.conftest import HAS_GPU
from torch_imgops._core.calls import PyrUpCall
from torch_imgops._runtime import selection


@pytest.mark.skipif(HAS_GPU, reason="the kernels are compiled here")
@pytest.mark.parametrize("backend", ["interpreter"], indirect=True)
@pytest.mark.parametrize("cut", ["input", "output"])
def test_an_access_one_byte_past_a_storage_fails(backend, cut):
    tensors = {"input": torch.zeros(3, 5).byte(), "output": torch.zeros(6, 10).byte()}
    call = PyrUpCall(tensors["input"], None, (0, 1), "half_up", "reflect", 0.375)
    plan = selection.for_device(torch.device("cpu")).plan_pyr_up(tensors["output"], call)
    plan(tensors["output"], call)

    tensors[cut] = tensors[cut].flatten()[:-1].clone()
    with pytest.raises(Exception, match="stray access"):
        plan(tensors["output"], call.replace(input=tensors["input"]))
