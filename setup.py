"""Says where the packages lie. Everything else is in pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

# Triton ships a top-level `triton_kernels` of its own, so ours installs inside torch_imgops. In a
# checkout a symlink puts it there; an sdist, or a checkout without symlinks, needs the mapping.
KERNELS = "torch_imgops.triton_kernels"
linked = Path("torch_imgops/triton_kernels").is_dir()
kernels = [KERNELS, *(f"{KERNELS}.{name}" for name in find_packages("triton_kernels"))]

setup(
    packages=sorted({*find_packages(include=["torch_imgops", "torch_imgops.*"]), *kernels}),
    package_dir={} if linked else {KERNELS: "triton_kernels"},
    package_data={"torch_imgops": ["py.typed"]},
)
