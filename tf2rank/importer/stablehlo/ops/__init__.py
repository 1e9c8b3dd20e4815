"""The meaning of each op by StableHLO's specification, one file a family. Where that leaves it open, XLA's holds."""

from tf2rank.importer.stablehlo.ops import (  # noqa: F401
    cellwise,
    gathers,
    integers,
    matrices,
    movement,
    products,
    reductions,
    scatters,
    sorting,
    windows,
)
