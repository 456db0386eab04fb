import re

from tests.support import ROOT


def test_private_names_stay_in_a_few_files():
    private = re.compile(r"\b(torch|forward_ad|DTensor)(\.\w+)*\._[a-zA-Z]|from torch\S* import _")
    sources = [*(ROOT / "torch_imgops").rglob("*.py"), *(ROOT / "triton_kernels").rglob("*.py")]
    found = {path.name for path in sources if private.search(path.read_text())}
    assert found == {
        "torch_private.py",
        "fast_path.py",
        "allocation.py",
        "driver.py",
        "shortcuts.py",
    }
