import pytest

from tests.support import ROOT, run_python


@pytest.mark.slow
def test_cpu_calls_load_nothing_heavy_and_start_no_cuda():
    code = """
import sys, torch, torch_imgops as ti
x = torch.ones(2, 2)
ti.maximum(ti.absdiff(ti.pyr_up(x), 3), 1, out=torch.empty(4, 4))
ti.collapse_pyramid(ti.laplacian_pyramid(x.byte(), 2))
ti.laplacian_loss(ti.absdiff(x.requires_grad_(), 2), x).backward()
print([name for name in ("triton", "torch._dynamo", "torchvision") if name in sys.modules])
print(torch.cuda.is_initialized())
"""
    assert run_python("-c", code).split() == ["[]", "False"]


@pytest.mark.slow
def test_works_without_triton():
    code = """
import sys
sys.modules["triton"] = None
import torch, torch_imgops as ti
print(ti.pyr_up(torch.tensor([[7]], dtype=torch.uint8)).tolist())
"""
    assert run_python("-W", "error:torch_imgops", "-c", code).strip() == "[[7, 7], [7, 7]]"


WORKERS = """
import sys, torch, torch_imgops as ti
from torch.utils.data import DataLoader
from torchvision.transforms import v2
from torch_imgops.transforms import PyrDown, PyrUp

class Frames:
    def __init__(self):
        self.images = torch.randint(65536, (4, 3, 301, 200)).to(torch.uint16)
        self.transform = v2.Compose([PyrDown(), PyrUp(rounding="half_even")])
    def __len__(self):
        return len(self.images)
    def __getitem__(self, i):
        image = self.transform(self.images[i])
        return ti.maximum(ti.absdiff(image, 30000), 100), ti.pyr_down(image / 7)

if __name__ == "__main__":
    frames = Frames()
    expected = list(DataLoader(frames, 2))  # first, so that the workers fork from a used package
    batches = list(DataLoader(frames, 2, num_workers=2, multiprocessing_context=sys.argv[1]))
    torch.testing.assert_close(batches, expected, rtol=0, atol=0)
    print(len(batches), torch.cuda.is_initialized())
"""


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_workers_give_the_same_batches(tmp_path, start):
    (tmp_path / "load.py").write_text(WORKERS)
    assert run_python(tmp_path / "load.py", start, PYTHONPATH=str(ROOT)).split() == ["2", "False"]
