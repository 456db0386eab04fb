"""Lets a fresh process treat its CPU as a GPU, up to the launch, which then does nothing.

Triton's compiler and its way of loading a kernel are the real ones. Only the driver is a mock.
"""

import time
from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from torch_imgops._runtime import selection

failures = []  # while this holds an error, the driver raises it for every kernel


def install(has_c_compiler=True, broken_kernel=None, capability=90):
    def build_launcher(source, metadata):
        if not has_c_compiler:
            raise RuntimeError("Failed to find C compiler")
        return launch

    def launch(x, y, z, stream, function, *rest):
        assert function is not None, "launched before it was loaded"

    def load_binary(name, *rest):
        if failures:
            raise failures[0]
        if broken_kernel and name.startswith(broken_kernel):
            raise RuntimeError("invalid kernel image")
        time.sleep(0.1)
        return "module", "function", 0, 0, 1024

    utilities = SimpleNamespace(
        load_binary=load_binary,
        unload_module=lambda module: None,
        get_device_properties=lambda device: {"max_shared_mem": 2**16},
    )
    driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            launcher_cls=build_launcher,
            utils=utilities,
        )
    )
    torch._C._cuda_getDevice = lambda: -1  # the index of the CPU
    selection.for_device = lambda device: selection.choose(torch.device("cuda")).backend
