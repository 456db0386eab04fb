"""Which back end runs, and what users are told. A process chooses once, so each test starts one."""

import pytest

from tests.conftest import HAS_GPU
from tests.support import run_python

gpu = pytest.mark.gpu
SET_UP = """
import random, sys, time, warnings
from concurrent.futures import ThreadPoolExecutor
import torch, torch_imgops as ti
from torch_imgops._runtime import selection
"""
# It prints whether the values and gradients of four threads are right, and then any warnings.
EVERY_KIND_OF_CALL = """
def is_right(_):
    x = torch.full((2, 4), 7.0, device=device, requires_grad=True)
    out = ti.maximum(x.detach(), 9, out=torch.empty_like(x))
    total = ti.absdiff(ti.pyr_up(ti.pyr_down(x)), 5).sum() + ti.laplacian_loss(x, out, 2)
    return [total.item(), torch.autograd.grad(total, x)[0].sum().item()] == [18, 7]

with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
    warnings.simplefilter("always")
    print(all(pool.map(is_right, range(4))))
for warning in caught:
    if "torch_imgops" in str(warning.message):
        print(" ".join(str(warning.message).split()))
"""
ON_A_CPU, ON_A_GPU = "device = 'cpu'\n", "device = 'cuda'\n"
AS_ON_A_GPU = """
device = "cpu"
selection.for_device = lambda device: selection.choose(torch.device("cuda")).backend
"""
ANY_GPU = ON_A_GPU if HAS_GPU else AS_ON_A_GPU


def on_a_mock_gpu(**options):
    pytest.importorskip("triton")
    return f"from tests.runtime import mock_gpu\nmock_gpu.install(**{options})\ndevice = 'cpu'\n"


def only_warning(program, **environment):
    is_right, warning = run_python("-c", SET_UP + program, **environment).splitlines()
    assert is_right == "True"
    assert "reference" in warning
    return warning


@pytest.mark.parametrize(
    ("triton", "cause"),
    [
        ("raise ModuleNotFoundError('no triton')", "cannot import Triton (ModuleNotFoundError"),
        ("raise OSError('bad library')", "cannot import Triton (OSError('bad library'))"),
        ("__version__ = '3.4.0+git1'", "needs Triton 3.5 or later, not 3.4.0+git1"),
    ],
)
@pytest.mark.slow
def test_without_a_usable_triton_the_reference_runs_with_one_warning(tmp_path, triton, cause):
    (tmp_path / "triton.py").write_text(triton)
    warning = only_warning(ANY_GPU + EVERY_KIND_OF_CALL, PYTHONPATH=str(tmp_path))
    assert cause in warning
    assert "torch_imgops[triton]" in warning


@pytest.mark.parametrize(
    ("numba", "cause"),
    [
        ("raise ImportError('NumPy is too new')", "cannot import Numba (ImportError('NumPy is too"),
        ("raise OSError('bad library')", "cannot import Numba (OSError('bad library'))"),
        ("__version__ = '0.61.2'", "needs Numba 0.62 or later, not 0.61.2"),
    ],
)
@pytest.mark.slow
def test_with_a_broken_numba_the_reference_runs_with_one_warning(tmp_path, numba, cause):
    (tmp_path / "numba.py").write_text(numba)
    warning = only_warning(ON_A_CPU + EVERY_KIND_OF_CALL, PYTHONPATH=str(tmp_path))
    assert cause in warning
    assert "torch_imgops[numba]" in warning


@pytest.mark.slow
def test_with_numbas_compiler_switched_off_the_reference_runs_with_one_warning():
    pytest.importorskip("numba")
    assert "NUMBA_DISABLE_JIT" in only_warning(ON_A_CPU + EVERY_KIND_OF_CALL, NUMBA_DISABLE_JIT="1")


@pytest.mark.slow
def test_without_numba_the_reference_runs_in_silence():
    program = f"{SET_UP}sys.modules['numba'] = None\n{ON_A_CPU}{EVERY_KIND_OF_CALL}"
    printed = run_python("-c", program + "print(selection.for_device(torch.device(device)).name)")
    assert printed.splitlines() == ["True", "plain-torch reference"]


@pytest.mark.slow
def test_a_triton_that_cannot_start_gives_the_reference_and_one_warning():
    warning = only_warning(on_a_mock_gpu(has_c_compiler=False) + EVERY_KIND_OF_CALL)
    assert "cannot start Triton (RuntimeError('Failed to find C compiler'))" in warning
    assert "Python.h" in warning


@gpu
@pytest.mark.parametrize("cache", ["empty", "holding the driver"])
def test_a_real_gpu_without_a_c_compiler(tmp_path, cache):
    environment = {"TRITON_CACHE_DIR": str(tmp_path)}
    if cache != "empty":
        import triton

        if not triton.__version__.startswith(("3.5.", "3.6.")):
            pytest.skip("this Triton may need a C compiler for its driver only")
        run_python("-c", "import triton; triton.runtime.driver.active.utils", **environment)
    program = f"import os; os.environ.pop('CC', None)\n{ON_A_GPU}{EVERY_KIND_OF_CALL}"
    assert "C compiler" in only_warning(program, PATH=str(tmp_path), **environment)


@pytest.mark.slow
def test_a_kernel_that_fails_raises_every_time():
    program = """
warnings.simplefilter("error")
for _ in range(2):
    try:
        ti.maximum(torch.ones(4), 2)
    except RuntimeError as error:
        print(error)
print(selection.for_device(device).name)
"""
    printed = run_python("-c", SET_UP + on_a_mock_gpu(broken_kernel="pointwise") + program)
    assert printed.splitlines() == [*["invalid kernel image"] * 2, "Triton kernels"]


@pytest.mark.slow
def test_a_shortage_raises_and_the_next_call_tries_again():
    program = """
warnings.simplefilter("error")
for failure in [
    RuntimeError("Triton Error [CUDA]: out of memory"),
    torch.AcceleratorError("CUDA error: out of memory"),
    OSError(24, "Too many open files"),
    MemoryError(),
]:
    mock_gpu.failures[:] = [failure]
    for call in (ti.pyr_down, lambda x: ti.gaussian_pyramid(x, 3)):
        try:
            call(torch.ones(4, 4))
        except Exception as error:
            print(repr(error) == repr(failure))
mock_gpu.failures.clear()
print(ti.pyr_down(torch.ones(4, 4)).shape[0], selection.for_device(device).name)
"""
    printed = run_python("-c", SET_UP + on_a_mock_gpu() + program)
    assert printed.splitlines() == [*["True"] * 8, "2 Triton kernels"]


@pytest.mark.slow
@pytest.mark.parametrize("who", ["ptxas", "driver"])
def test_a_gpu_that_triton_cannot_build_for_gets_its_own_advice(who):
    program = on_a_mock_gpu(capability=35 if who == "ptxas" else 90)
    if who == "driver":
        error = "RuntimeError('Triton Error [CUDA]: device kernel image is invalid')"
        program += f"mock_gpu.failures.append({error})\n"
    # Triton prints the PTX that its assembler refused.
    *_, is_right, warning = run_python("-c", SET_UP + program + EVERY_KIND_OF_CALL).splitlines()
    assert is_right == "True"
    assert "TRITON_PTXAS_PATH" in warning
    assert "gcc" not in warning


@pytest.mark.slow
def test_threads_wait_until_a_kernel_is_loaded():
    program = """
def call(i):
    time.sleep(0.03 * i)
    return ti.maximum(torch.ones(4 + i), 2).numel()
ti.minimum(torch.ones(4), 2)
with ThreadPoolExecutor(8) as pool:
    print(list(pool.map(call, range(8))))
"""
    for _ in ("to warm the disk cache", "to race"):
        assert run_python("-c", SET_UP + on_a_mock_gpu() + program) == f"{[*range(4, 12)]}\n"


@gpu
def test_threads_meet_on_the_first_use_of_real_kernels():
    program = """
from triton import knobs
knobs.runtime.kernel_load_start_hook.add(lambda *_: time.sleep(0.01))  # widens the window

def call(op, dtype):
    time.sleep(random.uniform(0, 0.02))
    return op(torch.full((64,), 9, dtype=dtype, device="cuda"), 5).sum().item() // 64

with ThreadPoolExecutor(8) as pool:
    for op in (ti.absdiff, ti.maximum):
        for dtype in (torch.uint8, torch.int16, torch.float16, torch.float32):
            print(*{int(x) for x in pool.map(call, [op] * 8, [dtype] * 8)})
"""
    for _ in ("to warm the disk cache", "to race"):
        assert run_python("-c", SET_UP + program).split() == ["4"] * 4 + ["9"] * 4


@pytest.mark.slow
def test_the_variable_selects_the_reference_in_silence():
    program = SET_UP + ANY_GPU + EVERY_KIND_OF_CALL + "print('triton' in sys.modules)"
    assert run_python("-c", program, TORCH_IMGOPS_BACKEND="reference").split() == ["True", "False"]


@pytest.mark.slow
def test_another_value_of_the_variable_is_refused():
    program = SET_UP + "ti.pyr_up(torch.ones(2, 2))"
    with pytest.raises(AssertionError, match="must be 'reference' or unset, got 'cpu'"):
        run_python("-c", program, TORCH_IMGOPS_BACKEND="cpu")
