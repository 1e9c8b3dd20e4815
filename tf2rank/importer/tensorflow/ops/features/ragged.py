"""Ops on ragged tensors. Most of what TensorFlow does with those it spells with ordinary ops, on the row splits."""

from tf2rank.hir.axes import Loop, loop_of
from tf2rank.hir.builders import ragged
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, both, compare, select, subtract
from tf2rank.hir.builders.gathering import gather
from tf2rank.hir.builders.layout import as_computed, iota, opened, settled, with_variables
from tf2rank.hir.builders.movement import merge_axes, pad, sliced
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.builders.scattering import scatter
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length, node_of
from tf2rank.hir.values import Computed, Operand, Value, known
from tf2rank.importer.tensorflow.list_values import Boxed
from tf2rank.importer.tensorflow.ops.gathers import require_in_range
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import sparse_tensor

_ONE = known(1, "int64")


def _at(values: Operand, positions: Operand) -> Operand:
    return settled(gather(values, as_computed(positions), 0))


def _rows_at(splits: Operand, rows: Operand) -> tuple[Operand, Operand]:
    """Where these rows start, and how long they are."""
    splits = cast(splits, "int64")
    starts = _at(splits, rows)
    return starts, subtract(_at(splits, add(rows, _ONE)), starts)


@lowers("RaggedRange")
def ranges(op: Op) -> Outputs:
    lists = ragged.ranges(op[0], ragged.range_lengths(*op.operands), op[2])
    return [lists.splits(op.attrs["Tsplits"]), lists.values]


@lowers("RaggedGather")
def gather_rows(op: Op) -> Outputs:
    *levels, values, indices = op.operands
    dtype, outputs = op.attrs["Tsplits"], list[Value]()
    require_in_range(op, indices, levels[0].shape[0] - 1)
    for axis in range(1, indices.rank):
        count = merge_axes(indices, 0, axis).shape[0]
        outputs.append(ragged.splits_of(broadcast_to(known(indices.shape[axis], "int64"), [count]), dtype))
    rows = cast(merge_axes(indices, 0, indices.rank), "int64")
    for splits in levels:
        lists = ragged.ranges(*_rows_at(splits, rows))
        rows = lists.values
        outputs.append(lists.splits(dtype))
    return [*outputs, _at(values, rows)]


def _levels(op: Op) -> list[Operand]:
    """The row splits of each level, however the op is given them."""
    kinds, parts, levels = list(op.attrs["row_partition_types"]), op.operands[3:], list[Operand]()
    count = op.lengths(3)[0] if kinds[0] == b"FIRST_DIM_SIZE" else None
    for kind, part in zip(kinds, parts, strict=True):
        if kind == b"ROW_SPLITS":
            levels.append(part)
        elif kind == b"VALUE_ROWIDS":
            lengths = scatter(broadcast_to(_ONE, part.shape), [cast(part, "int64")], [count], "sum")
            levels.append(ragged.splits_of(lengths))
            count = part.shape[0]
        elif kind != b"FIRST_DIM_SIZE":
            raise Refusal(f"its rows are given as {kind.decode()}. Export the model again.")
    return levels


@lowers("RaggedTensorToTensor")
def to_dense(op: Op) -> Value:
    values, default, levels = op[1], op[2], _levels(op)
    wanted = op.lengths(0) if op[0].rank else [-1] * (len(levels) + values.rank)
    count = levels[0].shape[0] - 1
    rows = iota(count if wanted[0] == -1 else wanted[0])
    is_there = compare("<", rows, known(count, "int64"))
    for splits, length in zip(levels, wanted[1:], strict=False):
        starts, lengths = (expand_dims(each, -1) for each in _rows_at(splits, rows))
        places = iota(ragged.longest(ragged.lengths_of(splits)) if length == -1 else length)
        rows, is_there = add(starts, places), both(expand_dims(is_there, -1), compare("<", places, lengths))
    _at(values, ragged.ranges(sliced(levels[-1], 0, None, -1), ragged.lengths_of(levels[-1])).values)  # pairs them
    cells = gather(values, as_computed(rows), 0)
    for axis, length in list(enumerate(wanted))[len(levels) + 1 :]:
        if length not in (-1, cells.shape[axis]):
            missing = calculate("maximum", length - cells.shape[axis], 0)
            cells = pad(sliced(cells, axis, 0, length), axis, 0, missing, default)
    return select(reshape(is_there, [*is_there.shape, *[1] * (values.rank - 1)]), cells, default)


@lowers("RaggedTensorToSparse")
def to_sparse(op: Op) -> Outputs:
    *levels, values = op.operands
    columns: list[Operand] = [iota(levels[0].shape[0] - 1)]
    shape: list[Length] = [columns[0].shape[0]]
    rows = columns[0]
    for splits in levels:
        lists = ragged.ranges(*_rows_at(splits, rows))
        columns = [*(_at(column, lists.owners) for column in columns), lists.positions]
        rows = lists.values
        shape.append(lists.longest)
    cells = _at(values, rows)
    if values.rank > 1:
        columns = [reshape(column, [*column.shape, *[1] * (cells.rank - 1)]) for column in columns]
        columns += [reshape(iota(n), [n, *[1] * (cells.rank - 1 - axis)]) for axis, n in enumerate(cells.shape) if axis]
        columns = [ragged.flattened(broadcast_to(column, cells.shape), cells.rank) for column in columns]
    return sparse_tensor(columns, ragged.flattened(cells, cells.rank), [*shape, *values.shape[1:]])


@lowers("RaggedTensorToVariant")
def boxed(op: Op) -> Value:
    *levels, values = op.operands
    if not op.attrs["batched_input"]:
        return Boxed((), tuple(as_computed(ragged.lengths_of(splits)) for splits in levels), as_computed(values))
    loop = loop_of((levels[0].shape[0] - 1) if levels else values.shape[0])
    if not levels:
        tensor = along(as_computed(values), 0, (loop,))
        return Boxed(((loop,),), (), Computed(tensor.node, tensor.axes[1:], tensor.dtype))
    rows: Operand = Computed(loop.var, ((loop,),), "int64")
    parts = []
    for splits in levels:
        starts, lengths = _rows_at(splits, rows)
        parts.append(lengths)
        rows = ragged.ranges(starts, lengths).values
    *lengths_of_levels, own = (_within(part, loop) for part in (*parts[1:], _at(values, rows)))
    return Boxed(((loop,),), tuple(lengths_of_levels), own)


def _within(value: Operand, loop: Loop) -> Computed:
    """One turn's part of a tensor whose first axis starts with the loop."""
    tensor = opened(as_computed(value), 0)
    first, *rest = tensor.axes[0]
    assert isinstance(first, Loop)
    return with_variables(Computed(tensor.node, (tuple(rest), *tensor.axes[1:]), tensor.dtype), {first.var: loop.var})


@lowers("RaggedTensorFromVariant")
def unboxed(op: Op) -> Outputs:
    given, dtype = op.special(0, Boxed), op.attrs["Tsplits"]
    parts = [*given.lengths, given.values]
    if given.outer:
        counts = Computed(node_of(parts[0].shape[0]), given.outer, "int64")
        parts = [
            counts,
            *(as_computed(ragged.flattened(Computed(p.node, (*given.outer, *p.axes), p.dtype))) for p in parts),
        ]
    return [*(ragged.splits_of(lengths, dtype) for lengths in parts[:-1]), parts[-1]]
