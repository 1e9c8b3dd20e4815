"""Feature crosses. One side's encoder hashes them if it can; a query-by-document cross is finished in Vespa."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION, Step
from tf2rank.hir.axes import Axis, Dim, Entries, Positions, dims_of, is_plain
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Computed, Failed, Operand, Value
from tf2rank.importer.tensorflow.list_pairs import entries_of
from tf2rank.importer.tensorflow.ops.features.entries import as_coordinates
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    RowSplits,
    along_entries,
    as_step,
    axis_of,
    side_along,
    sparse_parts,
)
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Side
from tf2rank.lowering import cross_hash
from tf2rank.lowering.pointwise import joint_side
from tf2rank.lowering.recover import step_of


@dataclass(frozen=True)
class _Column:
    step: Step
    side: Side
    rows: Axis
    is_sparse: bool


def _listed(values: Operand, entries: Entries, rows: Axis) -> _Column:
    items = along_entries(values, entries)
    return _Column(as_step(items, entries, rows), side_along(items, entries.slots, entries.mask), rows, True)


def _dense(value: Operand) -> _Column:
    tensor = as_computed(value)
    if tensor.rank != 2 or dims_of(tensor.axes[:1]) or not is_plain(tensor.axes[1]):
        raise CrossRow("crosses the padding of lists, or several lists in each row")
    return _Column(step_of(tensor.node, tensor.dtype, dims_of(tensor.axes)), tensor.node.side, tensor.axes[0], False)


def _sparse(op: Op, indices: int, values: int, shape: int) -> _Column:
    found = as_coordinates(op.inputs[indices], op.inputs[shape])
    return _listed(op[values], found.entries, found.columns[0])


def _columns(op: Op, last: int) -> list[_Column]:
    count = op.attrs["N"]
    sparse = [_sparse(op, number, count + number, 2 * count + number) for number in range(count)]
    return sparse + [_dense(op[index]) for index in range(3 * count, len(op.inputs) - last)]


@lowers_on(Value, "SparseCross", "SparseCrossV2", "SparseCrossHashed")
def sparse_cross(op: Op) -> Outputs | None:
    if any(isinstance(value, Failed) for value in op.inputs):
        return None
    if op.type == "SparseCrossHashed":
        options = {"strong": bool(op.array(-2)), "salt": op.integers(-1)}
        crossed = _hashed(_columns(op, 3), op.integer(-3), None, options)
    elif op.type == "SparseCross" and op.attrs["hashed_output"]:
        crossed = _hashed(_columns(op, 0), op.attrs["num_buckets"], op.attrs["hash_key"], {})
    else:
        is_separated = op.type == "SparseCrossV2"
        crossed = _in_encoder(
            "cross_text", _columns(op, is_separated), separator=op.array(-1).item() if is_separated else b"_X_"
        )
    return sparse_parts(*crossed)


@lowers_on(Value, "RaggedCross")
def ragged_cross(op: Op) -> Outputs | None:
    if any(isinstance(value, Failed) for value in op.inputs):
        return None
    order = op.attrs["input_order"].decode()
    ragged, sparse = order.count("R"), order.count("S")
    columns = []
    for place, kind in enumerate(order):
        number = order[:place].count(kind)
        if kind == "R":
            splits = op.special(ragged + number, RowSplits)
            columns.append(_listed(op[number], entries_of(op, op[number], splits), splits.rows))
        elif kind == "S":
            columns.append(_sparse(op, *(2 * ragged + part * sparse + number for part in range(3))))
        else:
            columns.append(_dense(op[2 * ragged + 3 * sparse + number]))
    if op.attrs["hashed_output"]:
        node, dtype, entries = _hashed(columns, op.attrs["num_buckets"], op.attrs["hash_key"], {})
    else:
        node, dtype, entries = _in_encoder("cross_text", columns, separator=b"_X_")
    return [Computed(node, (axis_of(entries),), dtype), RowSplits(entries, entries.places[0])]


def _side(columns: Sequence[_Column]) -> Side:
    return joint_side(column.side for column in columns)


def _slot(step: Step, count: int, side: Side, suffix: str) -> tuple[Dim | Positions, ...]:
    if step.is_list:
        return (Positions(POSITION + suffix, step, side),)
    return (Dim(f"s{suffix or 0}", count),) if count > 1 else ()


def _in_encoder(step_op: str, columns: Sequence[_Column], **options: Any) -> tuple[Node, str, Entries]:
    step, side = steps.make(step_op, *(column.step for column in columns), **options), _side(columns)
    slots = _slot(step, step.width, side, "")
    return Encoded(step, dims_of([slots]), side), step.dtype, Entries((columns[0].rows, slots), slots)


def _hashed(
    columns: Sequence[_Column], buckets: int, hash_key: int | None, salting: dict[str, Any]
) -> tuple[Node, str, Entries]:
    def options(some: Sequence[_Column]) -> dict[str, Any]:
        return salting | {"sparse": [column.is_sparse for column in some]} if salting else {}

    if _side(columns) != Side.BOTH:
        seed = {} if salting else {"hash_key": hash_key}
        return _in_encoder("cross_salted" if salting else "cross", columns, buckets=buckets, **seed, **options(columns))
    if not 0 < buckets <= cross_hash.MOST_BUCKETS:
        raise Refusal("it crosses the query with the document into more buckets than Vespa's numbers hold. Use fewer.")

    first = list(takewhile(lambda column: column.side in (Side.CONSTANT, columns[0].side), columns))
    halves = [(steps.make("cross_state", *(c.step for c in first), hash_key=hash_key, **options(first)), _side(first))]
    halves += [(steps.make("cross_share", c.step, **options([c])), c.side) for c in columns[len(first) :]]
    slots: tuple[Dim | Positions, ...] = ()
    bits = []
    for number, (step, side) in enumerate(halves):
        slot = _slot(step, step.width // cross_hash.BITS, side, str(number))
        node = Encoded(step, dims_of([slot]) | {cross_hash.BIT: cross_hash.BITS}, side)
        bits.append(build.rename(node, {POSITION: POSITION + str(number)}))
        slots += slot
    return cross_hash.bucket(bits[0], bits[1:], buckets), "int64", Entries((columns[0].rows, slots), slots)
