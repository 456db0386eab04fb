"""Command-line options that the examples share."""

import argparse
import os
from pathlib import Path


def _picture_to_write(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg") or path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} must name a .png or .jpg file")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{path.parent} is not a folder that can be written to")
    return path


def add_levels(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument(
        "--levels", type=int, choices=range(1, 33), default=7, metavar="N", help=help
    )


def parse_with_output(parser: argparse.ArgumentParser, default: str) -> argparse.Namespace:
    """Add ``--output``, and check it before the work is done. It must be none of the inputs."""
    parser.add_argument("--output", type=_picture_to_write, default=default, help="a picture")
    options = parser.parse_args()
    given = [value for name, value in vars(options).items() if name != "output"]
    for path in [x for value in given for x in (value if isinstance(value, list) else [value])]:
        both_exist = isinstance(path, Path) and path.exists() and options.output.exists()
        if both_exist and path.samefile(options.output):
            parser.error(f"the result would overwrite the input {path}; give another --output")
    return options
