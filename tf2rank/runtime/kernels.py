"""Kernels as plain data: what lowering makes, and what code is generated from.

A kernel holds shapes and strides but no addresses and no weights, so equal layers share one piece of machine code.
It is called with a number of rows and with pointers, its arguments. Argument 0 is where it writes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tf2rank.machine.target import Kind


class Term(NamedTuple):
    """One operation of a formula. Each operand is told by how many terms back it stands, so formulas concatenate.

    `op` is a function of the IR, or one of:
        load      the cell of the next argument
        gather    the same, moved by the operands; `detail` has a size and a stride for each. Outside them it is 0.
        product   the sum of products, in a `Product`
        number    `detail`, as hexadecimal text
        member    whether the operand is among the values in `detail`
        %2^n      the remainder of a value by a power of two, given also its reciprocal
        convert, if
    """

    op: str
    kind: Kind
    operands: tuple[int, ...] = ()
    detail: Any = None


Formula: TypeAlias = tuple[Term, ...]  # its value is the last term's


class Axis(NamedTuple):
    """A loop, with the cells by which each argument moves in one turn."""

    size: int
    per_row: bool  # it has `size` turns for each row
    strides: tuple[int, ...]


class Loops(NamedTuple):
    """Stores a formula for each position along `kept`, aggregated along `reduced` if there is an aggregator."""

    formula: Formula
    kinds: tuple[Kind, ...]  # of the arguments
    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    aggregator: str | None


class Product(NamedTuple):
    """Multiplies the matrices in arguments 1 and 2, and stores a formula of each cell of the result."""

    formula: Formula
    kinds: tuple[Kind, ...]
    outer: tuple[Axis, ...]
    height: Axis  # moves through the left matrix only
    depth: tuple[Axis, ...]  # is summed
    width: Axis  # moves through the right matrix only, in panels of neighbouring cells
    panel_width: int
    panel_stride: int
    skips_zeros: bool  # many cells on the left are 0, and all on the right are finite


class Forest(NamedTuple):
    """Sums trees. The arguments are the sums, the features, and the tables of `lowering.forests`.

    If it sweeps, they go on with room for the features as floats, and the tables of `lowering.sweeps`.
    """

    has_sets: bool
    sweeps: bool = False


@dataclass(frozen=True)
class Require:
    """Sets the flag in argument 0 if argument 1 is 0 in some row."""


Kernel: TypeAlias = Loops | Product | Forest | Require

TREES_AT_ONCE = 8  # walked in step, so that the processor overlaps their loads

# A node of a tree. The test is low <= feature <= high and, where `members` is not 0, that the feature is a whole
# number whose byte is set at `members` + feature - low. A leaf leads to itself and has its value in `low`.
# `feature`, `yes` and `no` are offsets in bytes.
TREE_NODE = [("low", "f8"), ("high", "f8"), ("feature", "i4"), ("members", "i4"), ("no", "i4"), ("yes", "i4")]

# A test of a sweep: where the leaf `held` is held and the feature, with its sign flipped by `sign`, is at least the
# threshold, the leaf `passed` is held from then on.
SWEEP_TEST = [("feature", "i4"), ("sign", "i4"), ("threshold", "f4"), ("held", "i4"), ("passed", "i4")]
