import importlib
import re

import PIL.Image
import pytest

from tests.support import run_python

pytest.importorskip("pyvips")


@pytest.mark.slow
def test_training_lowers_the_loss():
    printed = run_python("-m", "examples.train", "--steps", 100)
    before, after = map(float, re.findall(r"\d\.\d+", printed))
    assert after < 0.6 * before


@pytest.mark.parametrize("example", ["blend", "fuse", "motion", "tiles"])
def test_a_missing_output_folder_is_refused_at_once(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [example, "--output", str(tmp_path / "missing" / "out.png")])
    with pytest.raises(SystemExit):
        importlib.import_module(f"examples.{example}").main()
    assert "missing is not a folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "blend blend.png b.png",
        "blend b.png b.png --mask ./blend.png",
        "blend b.png b.png --output link.png",
        "fuse b.png fused.png",
        "tiles b.png --output b.png",
        "demo demo.png",
        "motion motion.png",
    ],
)
def test_no_example_overwrites_its_input(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("b", "blend", "fused", "demo", "motion"):
        PIL.Image.new("L", (4, 4), 255).save(f"{name}.png")
    (tmp_path / "link.png").hardlink_to("b.png")
    before = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    monkeypatch.setattr("sys.argv", words := command.split())
    with pytest.raises(SystemExit):
        importlib.import_module(f"examples.{words[0]}").main()
    assert "would overwrite the input" in capsys.readouterr().err
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before
