import pytest

from torch_imgops._runtime import selection

from .cuts import CUTS


@pytest.fixture
def shape(backend, monkeypatch, cut):
    """The shape of an (H, W, C) image, for which the kernels now take that cut."""
    kernels = pytest.importorskip("torch_imgops.triton_kernels")
    changed, shape = CUTS[cut]
    usual = kernels.Limits(programs=1) if backend == "interpreter" else kernels.Limits()
    limited = kernels.TritonBackend(usual._replace(**changed))
    monkeypatch.setattr(selection, "for_device", lambda device: limited)
    return shape
