"""Times the first call of a new process, with Triton's disk cache empty and then warm."""

import os
import subprocess
import sys
import tempfile

from .report import markdown

CALLS = {
    "absdiff, uint8": "ti.absdiff(pixels, pixels)",
    "pyr_up, planar, uint8": "ti.pyr_up(pixels)",
    "pyr_down, channels_last, uint8": "ti.pyr_down(interleaved)",
    "laplacian_loss and its backward": "ti.laplacian_loss(prediction, target).backward()",
}
_PROGRAM = """
import time, torch, torch_imgops as ti
pixels = torch.randint(256, (2, 3, 256, 256), dtype=torch.uint8, device="cuda")
interleaved = pixels.contiguous(memory_format=torch.channels_last)
prediction, target = (pixels / 255).requires_grad_(), pixels / 256
torch.cuda.synchronize()
start = time.perf_counter()
{call}
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""


def _seconds(call: str, cache: str) -> str:
    command = [sys.executable, "-c", _PROGRAM.format(call=call)]
    printed = subprocess.check_output(command, env=os.environ | {"TRITON_CACHE_DIR": cache})
    return f"{float(printed):.1f}"


def main() -> None:
    rows = [["first call", "cold, s", "warm, s"]]
    for name, call in CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            rows.append([name, _seconds(call, cache), _seconds(call, cache)])
    print(markdown(rows))


if __name__ == "__main__":
    main()
