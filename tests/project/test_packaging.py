"""Each way to install gives one top-level package that runs away from the checkout."""

import re
import shutil
import subprocess

import pytest

from tests.conftest import HAS_GPU
from tests.support import ROOT, run_python
from torch_imgops._core.sources import source_digest

pytestmark = pytest.mark.slow
CHECK = """
import importlib.util, torch, torch_imgops as ti
from torch_imgops._runtime import selection
device = "cuda" if torch.cuda.is_available() else "cpu"
if importlib.util.find_spec("triton"):
    from torch_imgops import triton_kernels
    selection.for_device = lambda device: triton_kernels.TritonBackend()
print(ti.__file__)
print(ti.pyr_up(torch.tensor([[7]], dtype=torch.uint8, device=device)).tolist())
"""


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout, so that building leaves nothing in the real one."""
    copy = tmp_path / "source"
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignore)
    return copy


def check_install(requirement, tmp_path):
    site = tmp_path / "site"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    run_python("-m", "pip", "install", *options, requirement, cwd=tmp_path)
    assert [p.name for p in site.iterdir() if p.suffix != ".dist-info"] == ["torch_imgops"]
    assert (site / "torch_imgops" / "py.typed").exists()
    assert (site / "torch_imgops" / "triton_kernels" / "filters" / "tiles.py").exists()
    (metadata,) = site.glob("*.dist-info/METADATA")
    required = re.findall(r"^Requires-Dist: (.*)", metadata.read_text("utf-8"), re.MULTILINE)
    # Above all no Triton, which would replace that of a ROCm or XPU torch.
    assert [line for line in required if "extra ==" not in line] == ["torch>=2.9"]
    environment = {"PYTHONPATH": str(site), "TRITON_INTERPRET": "0" if HAS_GPU else "1"}
    printed = run_python("-c", CHECK, cwd=tmp_path, **environment)
    assert printed.splitlines() == [str(site / "torch_imgops" / "__init__.py"), "[[7, 7], [7, 7]]"]


def test_wheel_built_from_the_sdist(source, tmp_path):
    run_python("-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", cwd=source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    check_install(wheel, tmp_path)
    alone = {"PYTHONPATH": str(tmp_path / "site"), "TORCH_IMGOPS_BACKEND": "reference"}
    assert "All checks passed" in run_python("-m", "torch_imgops", cwd=tmp_path, **alone)


def test_a_zip_on_the_path_runs_on_each_back_end_and_keys_its_caches(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "torch_imgops", tmp_path / "copy" / "torch_imgops", ignore=ignore)
    archive = shutil.make_archive(tmp_path / "package", "zip", tmp_path / "copy")
    on_a_cpu = """
import warnings, torch, torch_imgops as ti
warnings.filterwarnings("error", "torch_imgops")
print(ti.pyr_down(torch.ones(2, 4)).tolist(), ti._core.sources.source_digest())
"""
    environment = {"PYTHONPATH": archive, "TRITON_INTERPRET": "0" if HAS_GPU else "1"}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    assert run_python("-c", on_a_cpu + CHECK, cwd=tmp_path, **environment).splitlines() == [
        f"[[1.0, 1.0]] {source_digest()}",
        f"{archive}/torch_imgops/__init__.py",
        "[[7, 7], [7, 7]]",
    ]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_url(source, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    check_install(f"git+{source.as_uri()}", tmp_path)
