"""Print the versions and each device's back end, and check a few results of every op there."""

import argparse
import importlib.metadata
import platform
import sys

import torch

from . import _self_check
from ._core.sources import source_digest
from ._runtime import selection


def _installed(module: str) -> str:
    """Return the version and the distribution's name, which a vendor's Triton changes."""
    names = sorted(set(importlib.metadata.packages_distributions().get(module, [])))
    versions = [f"{name} {importlib.metadata.version(name)}" for name in names]
    return ", ".join(versions) or f"{module} not installed"


def _devices() -> dict[torch.device, str]:
    """Return every device that torch sees, with its name."""
    devices = {torch.device("cpu"): platform.machine()}
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        module = torch.get_device_module(accelerator)
        for index in range(torch.accelerator.device_count()):
            name = module.get_device_name(index) if hasattr(module, "get_device_name") else ""
            devices[torch.device(accelerator.type, index)] = name or accelerator.type
    return devices


def _count_failures(device: torch.device, name: str) -> int:
    print(f"\n{device} ({name})", flush=True)
    failures = 0
    for title, check in _self_check.checks().items():
        try:
            check(device)
        except Exception as error:  # the report must go on to the other ops
            failures += 1
            print(f"  FAILED  {title}: {type(error).__name__}: {error}", flush=True)
        else:
            print(f"  ok      {title}", flush=True)
    # Asked last, since only a call shows whether Triton or Numba can start.
    backend, reason = selection.choose(device)
    print(f"  Back end: {backend.name}, because {reason}")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m torch_imgops", description=__doc__)
    parser.parse_args()
    try:
        selection.choose(torch.device("cpu"))
    except ValueError as error:
        parser.error(str(error))
    print(f"{_installed('torch_imgops')}, source {source_digest()}")
    print(f"torch {torch.__version__}, CUDA {torch.version.cuda}, ROCm {torch.version.hip}")
    print(f"{_installed('triton')}, {_installed('numba')}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    devices = _devices()
    if len(devices) == 1:
        print("torch sees no GPU")
    failures = sum(_count_failures(*each) for each in devices.items())
    print(f"\n{failures} checks FAILED" if failures else "\nAll checks passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
