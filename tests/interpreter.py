"""Sends CPU tensors to the kernels, which Triton's interpreter then runs."""

from functools import partial, partialmethod

import numpy as np
import torch
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter

from torch_imgops import triton_kernels
from torch_imgops._runtime import selection
from torch_imgops.triton_kernels.launch import Launch
from torch_imgops.triton_kernels.levels.planning.schedule import Limits
from torch_imgops.triton_kernels.stitching import tables


def _convert_float(data, source, target, rounding):
    """Between float32 and bfloat16 as a GPU does. The interpreter's own version truncates."""
    if target == tl.bfloat16:
        return torch.tensor(np.array(data)).bfloat16().view(torch.uint16).numpy()
    return torch.tensor(np.array(data)).view(torch.bfloat16).float().numpy()


_call_after_patching = interpreter.InterpretedFunction.__call__
_patched_for = set()  # the modules whose functions this launch has called


def _call(function, *args, **options):
    """The interpreter patches ``tl`` anew for each device function: most of its time."""
    module = function.fn.__module__
    if module.startswith(triton_kernels.__name__) or module in _patched_for:
        return function.rewrite()(*args, **options)
    _patched_for.add(module)
    return _call_after_patching(function, *args, **options)


def _numpy_dtype(dtype, find=interpreter._get_np_dtype, known={}):  # noqa: B006, a cache
    """The interpreter builds its table of dtypes at every call."""
    if (name := dtype.scalar.name) not in known:
        known[name] = find(dtype)
    return known[name]


def _block_type(self, element, shape, make=tl.block_type.__init__, known={}):  # noqa: B006
    """Each value has its type built and checked anew, though a kernel has only a few."""
    if (key := (element.name, *map(int, shape))) not in known:
        make(self, element, shape)
        known[key] = vars(self)
    self.__dict__ = known[key]


def _tensor(self, handle, kind, make=tl.tensor.__init__, known={}):  # noqa: B006
    """All but the handle follows from the type."""
    if kind.name not in known:
        make(self, handle, kind)
        known[kind.name] = dict(vars(self))
    vars(self).update(known[kind.name], handle=handle)


def _broadcast(self, a, b, broadcast=TritonSemantic.broadcast_impl_value):
    """Most operands have one shape already."""
    return (a, b) if a.shape.values == b.shape.values else broadcast(self, a, b)


def _check_addresses(monkeypatch):
    """Fail on a load or store outside the storages of the launch, even if no pixel shows it."""
    builder, storages, by_table, has_table = interpreter.InterpreterBuilder, [], [], [False]
    bind, load, store = Launch.bind, builder.create_masked_load, builder.create_masked_store

    def noting_launch(launch, run, *data):
        storages[:] = [x.untyped_storage() for x in data if torch.is_tensor(x)]
        has_table[0] = "stitch" in launch.kernel.variant.function.__name__
        storages.extend(by_table * has_table[0])
        _patched_for.clear()
        run(*data)

    def noting_table(tensors, addresses=tables.addresses):
        by_table[:] = [x.untyped_storage() for x in tensors if x is not None]
        return addresses(tensors)

    def check(pointers, mask):
        # A scalar comparison is broadcast as integers, which Triton 3.9 then refuses as a mask.
        mask.data = mask.data.astype(bool)
        used = pointers.data[mask.data]
        if used.size:
            size = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
            first, stop = int(used.min()), int(used.max()) + size
            spans = [(s.data_ptr(), s.data_ptr() + s.nbytes()) for s in storages]
            if not any(a <= first and stop <= b for a, b in spans):
                # Only in stitch may each lane take another tensor.
                inside = np.any([(a <= used) & (used + size <= b) for a, b in spans], 0)
                assert has_table[0], "stray access"
                assert inside.all(), "stray access"

    def checked_load(self, pointers, mask, *rest):
        check(pointers, mask)
        return load(self, pointers, mask, *rest)

    def checked_store(self, pointers, value, mask, *rest):
        check(pointers, mask)
        return store(self, pointers, value, mask, *rest)

    monkeypatch.setattr(Launch, "bind", lambda x, to: partial(noting_launch, x, bind(x, to)))
    monkeypatch.setattr(tables, "addresses", noting_table)
    monkeypatch.setattr(builder, "create_masked_load", checked_load)
    monkeypatch.setattr(builder, "create_masked_store", checked_store)


def _patch_tensor(*args, patch=interpreter._patch_lang_tensor):
    """Before Triton 3.7, `range` of a tensor fails with NumPy 2.4."""
    patch(*args)
    tl.tensor.__index__ = lambda self: self.handle.data.item()


def _pass_over_nan(monkeypatch):
    """A GPU's minimum and maximum do so, but not those of Triton 3.6's interpreter."""
    for name, function in ("minnumf", np.fmin), ("maxnumf", np.fmax):
        method = partialmethod(interpreter.InterpreterBuilder.binary_op, op=function)
        monkeypatch.setattr(interpreter.InterpreterBuilder, f"create_{name}", method)


def use_interpreter(monkeypatch):
    _pass_over_nan(monkeypatch)
    monkeypatch.setattr(interpreter, "_patch_lang_tensor", _patch_tensor)
    _check_addresses(monkeypatch)
    # The interpreter runs programs one by one, and a wide one as quickly as a narrow one.
    backend = triton_kernels.TritonBackend(Limits(programs=1))
    monkeypatch.setattr(selection, "for_device", lambda device: backend)
    # This only feeds an assertion that is off outside debug mode, and takes two fifths of the time.
    monkeypatch.setattr(TritonSemantic, "binary_op_sanitize_overflow_impl", lambda *_: None)
    monkeypatch.setattr(interpreter, "_get_np_dtype", _numpy_dtype)
    monkeypatch.setattr(tl.block_type, "__init__", _block_type)
    monkeypatch.setattr(tl.tensor, "__init__", _tensor)
    monkeypatch.setattr(TritonSemantic, "broadcast_impl_value", _broadcast)
    monkeypatch.setattr(interpreter, "_convert_float", _convert_float)
    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", _call)
