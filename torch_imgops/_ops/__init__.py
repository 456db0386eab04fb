"""The ops, by family. Importing a family registers its ops.

A family reads from top to bottom: its definition in plain torch, its rules, its plans, its
derivatives, its vmap and sharding rules, and then the schemas that tie these together.
"""

from . import band_gains, band_ranges, blends, filters, holes, loss, migrations, pyramids, stacks
from .pointwise import forward, out
from .reductions import forward as reductions
from .stitching import schemas as stitching
