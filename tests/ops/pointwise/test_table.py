"""What every row of the table must keep to, and what happens when a part of an op is missing."""

import shutil

import pytest
import torch

import torch_imgops as ti
from tests.support import POINTWISE, ROOT, assert_same, random, run_python
from torch_imgops._core.pointwise_table import ROWS


def test_the_tests_know_every_row():
    assert list(ROWS) == POINTWISE


@pytest.mark.parametrize("name", ROWS)
def test_an_op_is_symmetric(name):
    a, b = random((2, 50), torch.int16)
    assert_same(getattr(ti, name)(a, b), getattr(ti, name)(b, a))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "part", "message"),
    [
        ("_core/pointwise_table.py", "FMIN = ", "both a table row and a public function"),
        ("_core/pointwise_table.py", "onnx_formula=_absdiff,", "missing 1 required .*onnx_formula"),
        ("_pointwise.py", '"fmin", ', "both a table row and a public function"),
        ("triton_kernels/pointwise/formulas.py", ", fmin", "and a Triton formula"),
        ("triton_kernels/pointwise/formulas.py", ", fmin_grad", "and a Triton gradient"),
    ],
)
def test_a_missing_part_is_an_error_at_import(tmp_path, path, part, message):
    pytest.importorskip("triton")
    file = shutil.copytree(ROOT / "torch_imgops", tmp_path / "torch_imgops") / path
    file.write_text(file.read_text().replace(part, "", 1))
    with pytest.raises(AssertionError, match=message):
        run_python("-c", "import torch_imgops.triton_kernels", cwd=tmp_path)
