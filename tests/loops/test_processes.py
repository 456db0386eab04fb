"""Importing Numba, its cache on disk, forks and exits. Each test starts processes of its own."""

import os
import platform
import shutil

import pytest

from tests.support import ROOT, run_python

pytestmark = pytest.mark.slow
posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and mprotect")
SET_UP = """
import os, sys, torch, torch_imgops as ti

def is_right(height=40, width=50):
    image = torch.randint(256, (3, height, width), dtype=torch.uint8)
    return torch.equal(ti.pyr_down(image), ti.reference.pyr_down(image))

def compiles(*calls):
    from numba.core import event
    with event.install_recorder("numba:compile") as events:
        assert all(call() for call in calls)
    return bool(events.buffer)
"""


def printed_by(program, **options):
    return run_python("-c", SET_UP + program, **options).split()


def test_numba_is_imported_by_the_first_call_that_has_a_loop():
    program = """
x = torch.ones(4, 4)
ti.maximum(x, 2), ti.pyr_up(x.half()), ti.reference.pyr_up(x), ti.pyr_up(x.to("meta"))
print("numba" in sys.modules, is_right(), "numba" in sys.modules)
"""
    assert printed_by(program) == ["False", "True", "True"]
    assert printed_by(program, TORCH_IMGOPS_BACKEND="reference") == ["False", "True", "False"]


def test_neither_a_new_size_nor_a_new_process_compiles_again(tmp_path):
    program = """
sizes = [(1, 1), (2, 777), (333, 5), (1080, 1920)]
print(compiles(is_right), compiles(*(lambda x=x: is_right(*x) for x in sizes)))
"""
    assert printed_by(program, NUMBA_CACHE_DIR=str(tmp_path)) == ["True", "False"]
    assert printed_by(program, NUMBA_CACHE_DIR=str(tmp_path)) == ["False", "False"]


WORKERS = """
class Checks:
    def __len__(self):
        return 2
    def __getitem__(self, _):
        return compiles(is_right)

if __name__ == "__main__":
    from torch.utils.data import DataLoader
    loader = DataLoader(Checks(), num_workers=2, multiprocessing_context=sys.argv[1])
    print(*(any(list(loader)) for epoch in range(2)))
"""


@pytest.mark.parametrize("start", [pytest.param("fork", marks=posix), "spawn"])
def test_only_the_workers_of_the_first_epoch_compile(tmp_path, start):
    (tmp_path / "load.py").write_text(SET_UP + WORKERS)
    environment = {"PYTHONPATH": str(ROOT), "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(tmp_path / "load.py", start, **environment).split() == ["True", "False"]


@pytest.mark.parametrize("has_home", [True, False])
def test_an_install_that_cannot_be_written_to(tmp_path, has_home):
    """A file stands where each folder would be made, since permissions do not stop root."""
    package, home = tmp_path / "torch_imgops", tmp_path / "home"
    shutil.copytree(ROOT / "torch_imgops", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "_numba" / "__pycache__").touch()
    home.mkdir() if has_home else home.touch()
    program = "print(os.path.dirname(ti.__file__), compiles(is_right))"
    environment = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    for compiles in (True, not has_home):
        assert printed_by(program, cwd=tmp_path, **environment) == [str(package), str(compiles)]


def test_a_damaged_cache_is_written_anew(tmp_path):
    program, environment = "print(compiles(is_right))", {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert printed_by(program, **environment) == ["True"]
    for pattern in ("*.nbc", "*.nbi"):
        (path,) = tmp_path.rglob(pattern)
        os.truncate(path, path.stat().st_size // 2)
        assert printed_by(program, **environment) == ["True"]
    assert printed_by(program, **environment) == ["False"]


INTERRUPTING = """
import warnings

def interrupt(*_):
    raise KeyboardInterrupt

class Finder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            sys.meta_path.remove(self)
            interrupt()

if sys.argv[1] == "compiling":
    from numba.core import event
    listener = type("Listener", (event.Listener,), {"on_start": interrupt, "on_end": interrupt})
    event.register("numba:run_pass", listener())
sys.meta_path.insert(0, Finder())
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    try:
        is_right()
    except KeyboardInterrupt:
        print(is_right(), is_right(9, 9), *(x.message for x in caught))
"""


@pytest.mark.parametrize("moment", ["numba.np.ufunc", "numba.np.arraymath", "compiling"])
def test_after_ctrl_c_the_reference_takes_over_with_one_warning(tmp_path, moment):
    printed = run_python("-c", SET_UP + INTERRUPTING, moment, NUMBA_CACHE_DIR=str(tmp_path))
    assert printed.startswith("True True torch_imgops was interrupted")
    assert printed.count("Restart Python") == 1


@posix
def test_threads_serve_before_a_fork_after_it_and_at_exit():
    program = """
import atexit, signal, threading
torch.set_num_threads(2)
image = torch.full((3, 1080, 1920), 7, dtype=torch.uint8)

def check():
    values = {*ti.pyr_down(image).numpy().flat}  # torch's own threads do not survive a fork
    print(values == {7}, flush=True)
    return any("torch_imgops" in x.name for x in threading.enumerate())

assert check()
if not os.fork():
    signal.alarm(60)
    os._exit(not check())
assert os.wait()[1] == 0
atexit.register(check)
"""
    assert printed_by(program) == ["True"] * 3


@posix
def test_a_fork_while_another_thread_compiles(tmp_path):
    program = """
import signal, threading
from numba.core import event

class Started(event.Listener, threading.Event):
    on_start = on_end = lambda self, _: self.set()

torch.set_num_threads(1)
event.register("numba:compile", started := Started())
threading.Thread(target=lambda: ti.pyr_up(torch.ones(4, 4))).start()
started.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(not is_right())
print(os.wait()[1])
"""
    assert printed_by(program, NUMBA_CACHE_DIR=str(tmp_path)) == ["0"]


@posix
def test_no_loop_strays_from_its_tensors():
    names = run_python("-m", "tests.loops.guarded").split()
    assert names == ["combine", "downsample", "fold", "joined", "sum_back", "upsample"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_a_processor_with_sse2_alone(tmp_path):
    program = """
a, b = torch.randint(256, (2, 30, 50, 3), dtype=torch.uint8)
bands = ti.laplacian_pyramid(a, 2, dim=(0, 1))
print(torch.equal(bands[1], ti.reference.pyr_down(a, dim=(0, 1)).short()))
up = ti.reference.pyr_up((low := bands[1].float()), dim=(0, 1))
rounded = ti.collapse_pyramid([a.float(), low], dim=(0, 1), out_dtype=torch.uint8)
print(torch.equal(rounded, (a + up).round().clamp(0, 255).byte()))
print(ti.absdiff_sum(a, b).item() == (a.int() - b.int()).abs().sum().item())
"""
    environment = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert printed_by(program, **environment) == ["True"] * 3
