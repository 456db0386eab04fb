import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

from torch_imgops import _eager
from torch_imgops._runtime import plan_cache, selection

from .covering import thin_out

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    # Triton reads this when it is first imported.
    os.environ["TRITON_INTERPRET"] = "1"
# The workers of pytest -n already fill the cores, so Inductor starts no processes of its own. Nor
# does it try out each of the CPU's instruction sets, which takes a new process for each.
os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_VEC_ISA_OK": "1"}
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import would ask PyPI for a newer release
torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.explicit, Phase.generate],  # shrinking takes the interpreter many minutes
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
KERNELS = CUDA if HAS_GPU else "interpreter"


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="see tests/covering.py")


@pytest.hookimpl(tryfirst=True)  # before the marks choose
def pytest_collection_modifyitems(config, items):
    """Long tests go first, so that no worker is left with one at the end.

    The longest lead, since only the first tests are sure to get a worker each.
    """
    if not config.getoption("--every-case"):
        spare = {*thin_out(items)}
        config.hook.pytest_deselected(items=[*spare])
        items[:] = [item for item in items if item not in spare]
    items.sort(key=lambda x: ("aot_inductor" not in x.name, not x.get_closest_marker("slow")))


def pytest_collection_finish():
    """Tracing makes much garbage, and each collection would go through all modules and tests."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _forget_plans():
    """A cached plan would outlive the back end that a test put in place."""
    plan_cache.clear()


@pytest.fixture
def _on_the_reference(monkeypatch):
    monkeypatch.setitem(selection._choices, "cpu", selection.Choice(_eager.REFERENCE, "a test"))


@pytest.fixture(params=["reference", "numba", KERNELS])
def backend(request, monkeypatch):
    """Runs a test on each back end. Without a GPU, the kernels are interpreted."""
    if request.param == "reference":
        request.getfixturevalue("_on_the_reference")
    elif request.param == "numba":
        pytest.importorskip("numba")
    elif request.param == "interpreter":
        pytest.importorskip("triton")
        from .interpreter import use_interpreter

        use_interpreter(monkeypatch)
    return request.param


@pytest.fixture
def device(backend):
    return torch.device("cuda" if backend == "cuda" else "cpu")


@pytest.fixture(params=["cpu", CUDA])
def real_device(request):
    """Each device with the back end that users get on it."""
    return torch.device(request.param)
