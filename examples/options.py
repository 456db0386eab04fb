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


def add_output(parser: argparse.ArgumentParser, default: str) -> None:
    """It is checked before the work is done."""
    parser.add_argument("--output", type=_picture_to_write, default=default, help="a picture")
