"""Feature crosses. One side's encoder hashes them if it can; a query-by-document cross is finished in Vespa."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from tf2rank.hir.axes import Axis, address_of, is_plain, loop_of, parts_of, sequence_of
from tf2rank.hir.builders import ragged
from tf2rank.hir.builders.layout import as_computed, full, in_order, opened, settled
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.ragged import Lists
from tf2rank.hir.builders.scattering import grouped
from tf2rank.hir.indexing import pick
from tf2rank.hir.nodes import CrossedBits, Transform
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import node_of
from tf2rank.hir.values import Computed, Operand
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import columns_of, sparse_tensor
from tf2rank.ir.nodes import Node, Side
from tf2rank.lowering import cross_hash
from tf2rank.lowering.spreading import joint_side


class _Column(NamedTuple):
    values: Computed  # [rows, each row's]
    is_sparse: bool

    @property
    def operand(self) -> tuple[Node, str, bool]:
        values, dtype = self.values, self.values.dtype
        if is_plain(values.axes[1]):
            return full(in_order(values)), dtype, False
        values = opened(values, 1)
        return simplify(sequence_of(values.axes[1], values.node, dtype)), dtype, True

    @property
    def side(self) -> Side:
        return self.operand[0].side


def _of_lists(values: Computed) -> _Column:
    return _Column(opened(as_computed(settled(values)), 0), is_sparse=True)


def _dense(value: Operand) -> _Column:
    return _Column(opened(as_computed(value), 0), is_sparse=False)


def _sparse(op: Op, indices: int, values: int, shape: int) -> _Column:
    return _of_lists(grouped([op[values]], columns_of(op[indices])[0], op.lengths(shape)[0])[0])


def _columns(op: Op, last: int) -> list[_Column]:
    count = op.attrs["N"]
    sparse = [_sparse(op, number, count + number, 2 * count + number) for number in range(count)]
    return _on_same_rows(sparse + [_dense(op[index]) for index in range(3 * count, len(op.inputs) - last)])


def _on_same_rows(columns: Sequence[_Column]) -> list[_Column]:
    rows = columns[0].values.axes[0]
    return [column._replace(values=along(column.values, 0, rows)) for column in columns]


@lowers("SparseCross", "SparseCrossV2", "SparseCrossHashed")
def sparse_cross(op: Op) -> Outputs:
    if op.type == "SparseCrossHashed":
        options = {"strong": bool(op.array(-2)), "salt": op.integers(-1)}
        crossed = _hashed(_columns(op, 3), op.integer(-3), None, options)
    elif op.type == "SparseCross" and op.attrs["hashed_output"]:
        crossed = _hashed(_columns(op, 0), op.attrs["num_buckets"], op.attrs["hash_key"], {})
    else:
        is_separated = op.type == "SparseCrossV2"
        separator = op.array(-1).item() if is_separated else b"_X_"
        crossed = _by_step("cross_text", _columns(op, is_separated), separator=separator)
    columns = [ragged.flattened(Computed(address_of(axis), crossed.axes, "int64")) for axis in crossed.axes]
    shape = [crossed.shape[0], ragged.longest(_lengths(crossed))]
    return sparse_tensor(columns, ragged.flattened(crossed), shape)


@lowers("RaggedCross")
def ragged_cross(op: Op) -> Outputs:
    order = op.attrs["input_order"].decode()
    lists, sparse = order.count("R"), order.count("S")
    columns = []
    for place, kind in enumerate(order):
        number = order[:place].count(kind)
        if kind == "R":
            own = ragged.lists_of(op[number], op[lists + number])
            columns.append(_of_lists(Computed(own.item, (own.outer, (own.loop,)), own.dtype)))
        elif kind == "S":
            columns.append(_sparse(op, *(2 * lists + part * sparse + number for part in range(3))))
        else:
            columns.append(_dense(op[2 * lists + 3 * sparse + number]))
    if op.attrs["hashed_output"]:
        crossed = _hashed(_on_same_rows(columns), op.attrs["num_buckets"], op.attrs["hash_key"], {})
    else:
        crossed = _by_step("cross_text", _on_same_rows(columns), separator=b"_X_")
    return [ragged.flattened(crossed), ragged.splits_of(_lengths(crossed), op.attrs["out_row_splits_type"])]


def _lengths(crossed: Computed) -> Operand:
    return settled(Computed(node_of(crossed.shape[1]), crossed.axes[:1], "int64"))


def _turns(step_op: str, columns: Sequence[_Column], bits: int, **options: Any) -> tuple[Axis, Node]:
    """A loop over what the step gives for a row, and the node for one turn. That has `bits` cells."""
    node = ragged.transform(step_op, [column.operand for column in columns], **options)
    count, dims = node.example.width // bits, {cross_hash.BIT: bits} if bits > 1 else {}
    if node.example.is_list:
        lists = Lists.of(Transform(node.example, node.operands, dims), (), node.dtype)
        return (lists.loop,), lists.item
    if count == 1:
        return (), Transform(node.example, node.operands, dims)
    loop = loop_of(count)
    return (loop,), pick(Transform(node.example, node.operands, {"d0": count} | dims), "d0", loop.var, node.dtype)


def _by_step(step_op: str, columns: Sequence[_Column], **options: Any) -> Computed:
    axis, node = _turns(step_op, columns, 1, **options)
    return Computed(node, (columns[0].values.axes[0], axis), "string" if step_op == "cross_text" else "int64")


def _hashed(columns: Sequence[_Column], buckets: int, hash_key: int | None, salting: dict[str, Any]) -> Computed:
    def options(some: Sequence[_Column]) -> dict[str, Any]:
        return salting | {"sparse": [column.is_sparse for column in some]} if salting else {}

    if joint_side(column.side for column in columns) != Side.BOTH:
        seed = {} if salting else {"hash_key": hash_key}
        return _by_step("cross_salted" if salting else "cross", columns, buckets=buckets, **seed, **options(columns))
    if not 0 < buckets <= cross_hash.MOST_BUCKETS:
        raise Refusal("it crosses the query with the document into more buckets than Vespa's numbers hold. Use fewer.")

    first = list(takewhile(lambda column: column.side in (Side.CONSTANT, columns[0].side), columns))
    halves = [_turns("cross_state", first, cross_hash.BITS, hash_key=hash_key, **options(first))]
    halves += [_turns("cross_share", [each], cross_hash.BITS, **options([each])) for each in columns[len(first) :]]
    state, *shares = (node for _, node in halves)
    bucket = CrossedBits([state, *shares], buckets)
    return Computed(bucket, (columns[0].values.axes[0], tuple(parts_of(axis for axis, _ in halves))), "int64")
