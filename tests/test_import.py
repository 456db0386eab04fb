import sys

import pytest
import torch

from torch_imgops import _backend, _reference

from .support import run_python


def test_cpu_calls_load_no_triton_and_start_no_cuda():
    code = """
import sys, torch, torch_imgops as ti
x = torch.ones(2, 2)
ti.maximum(ti.absdiff(ti.pyr_up(x), 3), 1, out=torch.empty(4, 4))
print([name for name in ("triton", "torch._dynamo") if name in sys.modules])
print(torch.cuda.is_initialized())
"""
    assert run_python("-c", code).split() == ["[]", "False"]


def test_works_without_triton():
    code = """
import sys
sys.modules["triton"] = None
import torch, torch_imgops as ti
print(ti.pyr_up(torch.tensor([[7]], dtype=torch.uint8)).tolist())
"""
    assert run_python("-W", "error:torch_imgops", "-c", code).strip() == "[[7, 7], [7, 7]]"


def test_a_gpu_without_triton_gets_the_reference_and_one_warning(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "triton", None)
    _backend._for_gpu.cache_clear()
    request.addfinalizer(_backend._for_gpu.cache_clear)
    with pytest.warns(UserWarning, match="cannot import Triton") as caught:
        chosen = [_backend.for_device(torch.device("cuda")) for _ in range(3)]
    assert (chosen, len(caught)) == ([_reference] * 3, 1)


def test_forked_workers_give_the_same_batches():
    code = """
import torch, torch_imgops as ti
from torch.utils.data import DataLoader
images = torch.randint(256, (8, 3, 9, 7), dtype=torch.uint8)
def collate(batch):
    return ti.absdiff(ti.pyr_up(torch.stack(batch)), 100)
def load(**options):
    return torch.cat(list(DataLoader(images, batch_size=2, collate_fn=collate, **options)))
print(torch.equal(load(), load(num_workers=2, multiprocessing_context="fork")))
print(torch.cuda.is_initialized())
"""
    assert run_python("-c", code).split() == ["True", "False"]
