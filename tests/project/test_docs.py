"""Runs the Python examples of each page, in order, as one program, and follows the links."""

import re
import textwrap

import pytest

from tests.support import ROOT, run_python, slow

# What torchrun would set for a job of one process, on loopback.
ONE_PROCESS = {
    "RANK": "0",
    "LOCAL_RANK": "0",
    "WORLD_SIZE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}


PAGES = ["ops", "pyramids", "bands", "blends", "holes"]
PAGES += ["reductions", "models", "pipelines", "migration"]


@pytest.mark.parametrize("page", ["README.md", *slow(*(f"docs/{page}.md" for page in PAGES))])
def test_examples(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    run_python("page.py", cwd=tmp_path, PYTHONPATH=str(ROOT), **ONE_PROCESS)


def test_the_example_of_a_job_is_the_source():
    page = (ROOT / "docs/development.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?) *```", page, re.DOTALL)
    source = (ROOT / "triton_kernels/levels/jobs/holes.py").read_text("utf-8")
    assert blocks
    assert [x for x in blocks if textwrap.dedent(x) not in source] == []


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings}


def test_links_lead_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/**/*.md")]
    links = [
        (page.parent / file if file else page, anchor)
        for page in pages
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8"))
    ]
    assert links
    assert [x for x, _ in links if not x.exists()] == []
    assert [(x, anchor) for x, anchor in links if anchor and anchor not in anchors_of(x)] == []
