"""Reading StableHLO's portable form: MLIR bytecode in the versioned dialect VHLO."""

from tf2rank.importer.stablehlo.bytecode.reader import read_module

__all__ = ["read_module"]
