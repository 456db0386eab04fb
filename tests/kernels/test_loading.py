"""Kernels that compile side by side."""

import threading

import pytest

from tests.support import run_python

loading = pytest.importorskip("torch_imgops.triton_kernels.loading")


class Stub:
    """A variant whose loading runs a function of the event."""

    def __init__(self, work):
        self.load = lambda device, traced: work(traced)


@pytest.fixture(autouse=True)
def _nothing_is_loaded(monkeypatch):
    monkeypatch.setattr(loading, "_loaded", {})


def test_each_is_traced_in_turn_while_the_earlier_ones_build():
    order, all_build = [], threading.Barrier(4, timeout=60)

    def stub(number):
        def work(traced):
            order.append(number)
            traced.set()
            all_build.wait()
            return number

        return Stub(work)

    variants = [*map(stub, range(4))]
    loading.load_together([*variants, variants[0]], 0)
    assert order == [loading.load(x, 0) for x in variants] == [0, 1, 2, 3]


def test_one_that_is_never_traced_holds_no_other_up():
    failing, cached, last = Stub(lambda _: 1 / 0), Stub(lambda _: "cached"), Stub(lambda _: "last")
    loading.load_together([failing, cached, last], 0)
    assert loading._loaded == {(cached, 0): "cached", (last, 0): "last"}


@pytest.mark.slow
def test_triton_says_when_it_has_traced_a_kernel(tmp_path):
    code = """
import threading
from triton.backends.compiler import GPUTarget
from torch_imgops.triton_kernels.loading import Variant, _nothing
Variant(_nothing, (), (), (), 1).compile(GPUTarget("cuda", 90, 32), traced := threading.Event())
print(traced.is_set())
"""
    assert run_python("-c", code, TRITON_CACHE_DIR=str(tmp_path)).strip() == "True"
