"""What a launch hands to CUDA's driver, and when it goes to Triton's launcher instead."""

import ctypes
import struct
from types import SimpleNamespace

import pytest
import torch

driver = pytest.importorskip("torch_imgops.triton_kernels.driver")

PTX = ".entry f(.param .u64 .ptr a, .param .u32 b, .param .f64 c, .param .u64 scratch)"


@pytest.fixture
def gpu(monkeypatch):
    """A mock that notes each launch's grid, block, shared memory, stream and parameters."""

    def launch_kernel(config, function, _, options):
        size = ctypes.c_size_t.from_address(options[3]).value
        parameters = struct.unpack("QidQ", ctypes.string_at(options[1], size))
        state.launches.append((struct.unpack_from("7IQ", config), parameters))
        return state.error

    state = SimpleNamespace(launches=[], error=0, device=0)
    state.hooks = SimpleNamespace(launch_enter_hook=None, launch_exit_hook=None)
    active = SimpleNamespace(get_current_stream=lambda device: 77)
    monkeypatch.setattr(driver, "_cuda", lambda: SimpleNamespace(cuLaunchKernelEx=launch_kernel))
    monkeypatch.setattr(driver, "driver", SimpleNamespace(active=active))
    monkeypatch.setattr(driver, "knobs", SimpleNamespace(runtime=state.hooks))
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: state.device, raising=False)
    return state


def binder(ptx=PTX, backend="cuda", scratch=0):
    facts = SimpleNamespace(num_warps=4, shared=256, target=SimpleNamespace(backend=backend))
    facts.global_scratch_size, facts.profile_scratch_size = scratch, 0
    return driver.binder(
        SimpleNamespace(metadata=facts, function=1, asm={"ptx": ptx}), 0, "Q", "id"
    )


def test_the_driver_gets_the_parameters_where_c_would_put_them(gpu):
    binder()(pytest.fail, 9, (-5, 0.5))(2**40)
    assert gpu.launches == [((9, 1, 1, 128, 1, 1, 256, 77), (2**40, -5, 0.5, 0))]


@pytest.mark.parametrize("cause", ["error", "device", "profiler"])
def test_triton_launches_what_the_driver_should_not(gpu, cause):
    by_triton = []
    run = binder()(lambda *arguments: by_triton.append(arguments), 9, (-5, 0.5))
    gpu.error, gpu.device = 201 * (cause == "error"), int(cause == "device")
    gpu.hooks.launch_exit_hook = print if cause == "profiler" else None
    run(16)
    assert (by_triton, len(gpu.launches)) == ([(0, 16)], cause == "error")


@pytest.mark.parametrize(
    "change",
    [
        {"ptx": PTX.replace(".u32", ".u64")},
        {"ptx": PTX.replace(".u64 scratch", ".align 8 .b8 scratch[16]")},
        {"backend": "hip"},
        {"scratch": 64},
    ],
    ids=["a wider parameter", "a record", "ROCm", "scratch memory"],
)
def test_a_kernel_that_takes_anything_else_is_left_to_triton(gpu, change):
    assert binder(**change) is None


def test_so_is_every_kernel_when_the_private_name_is_gone(gpu, monkeypatch):
    monkeypatch.delattr(torch._C, "_cuda_getDevice")
    assert binder() is None
