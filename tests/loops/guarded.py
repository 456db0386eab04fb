"""Runs the loops on tensors that touch a page which faults, so a stray access ends the process."""

import ctypes
import itertools
import mmap

import torch

import torch_imgops as ti
from tests.support import channels_last, leaf, random
from torch_imgops._numba import threads

PAGE, PROT_NONE = mmap.PAGESIZE, 0
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(x, at_end):
    """A copy of a dense tensor, just before or just after a page that faults."""
    pages = -(-x.nbytes // PAGE)
    memory = torch.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), dtype=torch.uint8)
    for page in (0, pages + 1):
        assert mprotect(memory.data_ptr() + page * PAGE, PAGE, PROT_NONE) == 0
    start = (pages + 1) * PAGE - x.nbytes if at_end else PAGE
    return memory[start : start + x.nbytes].view(x.dtype).as_strided(x.shape, x.stride()).copy_(x)


def run_guarded(job, start, stop, operands):
    for at_end in (False, True):
        scratch = guarded(torch.zeros(max(job.scratch, 1), dtype=torch.uint8), at_end)
        copies = [guarded(x.detach(), at_end) if torch.is_tensor(x) else x for x in operands]
        values = [x.data_ptr() if torch.is_tensor(x) else x for x in copies]
        job.loop(start, stop, scratch.data_ptr(), job.address, *values)
    seen.add(job.loop.__name__)
    run(job, start, stop, operands)


seen, run, threads.ParallelLoop._run = set(), threads.ParallelLoop._run, run_guarded
widths = [1, 2, 3, 5, 10, 11, 15, 16, 17, 21, 31, 32, 33, 63, 64, 65, 127, 192]
for channels, width in itertools.product([1, 3, 5], widths):
    height = 1 + width % 3
    a, b = (channels_last(random((2, channels, height, width), torch.uint8)) for _ in range(2))
    ti.collapse_pyramid(ti.laplacian_pyramid(a, 2), out_dtype=torch.uint8)
    ti.absdiff(a, b)
    if channels == 3:
        ti.blend(a, b, a[:, :1] > 99, 2)
    for dim in (None, 0, 1, (2, 3)):
        ti.absdiff_sum(a, b, dim)
    if channels == 3:
        ti.pyr_up(ti.pyr_down(a, border="zeros"), border="zeros")
    x = leaf(a.float())
    for y in (ti.pyr_down(x), *(ti.pyr_up(x, (2 * height + i, 2 * width + i)) for i in (-1, 0, 1))):
        y.backward(y.detach())
print(*sorted(seen))
