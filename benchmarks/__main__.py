"""Runs one benchmark by its name. It checks each result, prints tables, and saves a record."""

import argparse
import importlib
from pathlib import Path

# Each module has `add_options(parser)` and `run(parser, options)`.
COMMANDS = {
    "whole": ("compare", "training steps of two networks, and an augmentation pipeline"),
    "jobs": ("compare", "pyramids and the loss, beside their peers"),
    "photos": ("compare", "odd widths, photos of mixed sizes, feature maps and small calls"),
    "blends": ("compare", "blends of two images, and merges of five"),
    "bands": ("compare", "gradients of the pyramids, and scale_bands"),
    "steps": ("compare", "training steps of scale_bands, the blends and fill_holes"),
    "holes": ("compare", "fill_holes and stitch"),
    "borders": ("compare", "other borders and centre taps, beside the default"),
    "ops": ("compare", "the filters and the pointwise ops"),
    "reductions": ("compare", "sums, counts and maxima of batches of frames"),
    "sweep": ("sweep.command", "every function and its step, on shapes drawn from a seed"),
    "first-call": ("first_call", "compile times, and the host's time for a new shape"),
    "cpu": ("cpu.command", "both CPU back ends, beside cv2 and eager torch"),
    "tables": ("tables", "writes the page of all tables from a folder's records"),
}


def main(arguments: list[str] | None = None) -> None:
    names = "\n".join(f"  {name:12}{about}" for name, (_, about) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=f"{__doc__}\n\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=COMMANDS, metavar="NAME")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see NAME --help")
    chosen = parser.parse_args(arguments)
    module, about = COMMANDS[chosen.name]
    command = importlib.import_module(f".{module}", __package__)  # each needs its own extras
    parser = argparse.ArgumentParser(prog=f"{parser.prog} {chosen.name}", description=about)
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="a folder")
    command.add_options(parser)
    options = parser.parse_args(chosen.options, argparse.Namespace(name=chosen.name))
    options.output.mkdir(parents=True, exist_ok=True)
    command.run(parser, options)


if __name__ == "__main__":
    main()
