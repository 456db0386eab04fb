"""Chooses the kernel and its tile for pyr_up and its adjoint. Tiles come from H100 sweeps."""

from torch import Tensor

from . import pyr_up_adjoint_kernels as adjoint
from . import pyr_up_kernels as forward
from .launch import VECTOR_BYTES, Fill, Index, Launch
from .layout import Layout
from .strips import Images, Tile


def plan_pyr_up(out: Tensor, input: Tensor, dim: tuple[int, int], half_even: bool) -> Fill:
    """``out`` is dense, and ``dim`` is not negative."""
    return _as_fill(_forward_launch(Layout.of(out), Layout.of(input), dim, half_even))


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: tuple[int, int]) -> Fill:
    return _as_fill(_adjoint_launch(Layout.of(out), Layout.of(grad), dim))


def _as_fill(launch: Launch) -> Fill:
    return lambda outputs, inputs: launch(outputs[0], outputs[0], inputs[0])


def _full_run(itemsize: int) -> int:
    """The pixels of the smaller image that are one 16-byte access per channel in the larger."""
    return VECTOR_BYTES // 2 // itemsize


def run_tile(itemsize: int, channels: int, aligned: bool) -> Tile:
    """Narrow types are bound by instructions, so they share more rows."""
    pixels = _full_run(itemsize)
    if not aligned:
        # Each narrow store needs an address of its own, so long runs spill registers.
        if itemsize >= 4:
            return Tile(pixels, 2, 4)
        return Tile(4 // channels, 8 if itemsize == 1 or channels == 1 else 4, 4)
    if itemsize == 1:
        return Tile(4 if channels == 4 else pixels, 2 if channels == 3 else 4, 1)
    # Interleaved lanes swap values before they store, which is cheapest within one warp.
    return Tile(pixels, 2, 2 if channels == 1 else 1)


def vector_tile(itemsize: int, vector: int) -> Tile:
    """About 64 bytes of a strip per lane."""
    rows = min(64 // (vector * itemsize), 16)
    return Tile(vector, max(rows, 8) if itemsize == 1 else rows, 4)


def adjoint_run_tile(itemsize: int, channels: int, aligned: bool) -> Tile:
    """A strip reads three rows that its neighbours read too, so short strips are slow."""
    if aligned:
        return Tile(_full_run(itemsize), 4, 2 if channels == 1 else 1)
    return Tile(2, 8, 4) if channels == 1 else Tile(1, 4, 4)


def adjoint_vector_tile(vector: int) -> Tile:
    return Tile(vector, 2 if vector == 8 else 4, 4)


def _forward_launch(out: Layout, input: Layout, dim: tuple[int, int], half_even: bool) -> Launch:
    images = Images.of(out, input, dim)
    if not images.suits_pixel_runs:
        tile = vector_tile(images.itemsize, images.channel_vector)
        return images.launch_channel_vectors(
            forward.pyr_up_channel_vectors, tile, HALF_EVEN=half_even
        )
    aligned = images.store_length * images.itemsize == VECTOR_BYTES
    tile = run_tile(images.itemsize, images.channels.size, aligned)
    whole_runs = images.input_has_runs_of(tile.width) and images.out.width <= 2 * images.input.width
    return images.launch_pixel_runs(
        forward.pyr_up_pixel_runs,
        tile,
        out_pixels=2 * tile.width,
        load_length=tile.width if whole_runs else 1,
        HALF_EVEN=half_even,
    )


def _adjoint_launch(out: Layout, grad: Layout, dim: tuple[int, int]) -> Launch:
    images = Images.of(out, grad, dim)
    out_width = Index(images.out.width)
    if not images.suits_pixel_runs:
        tile = adjoint_vector_tile(images.channel_vector)
        return images.launch_channel_vectors(
            adjoint.pyr_up_adjoint_channel_vectors, tile, out_width=out_width
        )
    aligned = images.input_has_runs_of(2 * _full_run(images.itemsize))
    tile = adjoint_run_tile(images.itemsize, images.channels.size, aligned)
    return images.launch_pixel_runs(
        adjoint.pyr_up_adjoint_pixel_runs,
        tile,
        out_pixels=tile.width,
        load_length=2 * tile.width if aligned else 1,
        out_width=out_width,
    )
