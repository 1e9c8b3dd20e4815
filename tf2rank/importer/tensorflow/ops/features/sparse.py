"""Ops on sparse tensors."""

from collections.abc import Sequence
from dataclasses import replace

from tf2rank.hir import scalars
from tf2rank.hir.axes import Filter, address_of, has_rows, length_of, loops_of
from tf2rank.hir.builders import contraction, ragged
from tf2rank.hir.builders.broadcasting import along_one_axis, broadcast_to
from tf2rank.hir.builders.elementwise import add, apply, both, multiply, subtract
from tf2rank.hir.builders.gathering import gather_cells, in_range
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import concat
from tf2rank.hir.builders.reshaping import axis_number, expand_dims, reshape, resolved_shape, transpose
from tf2rank.hir.builders.scattering import ONLY, grouped, scatter
from tf2rank.hir.nodes import Var
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.rewriting import calculate, simplify
from tf2rank.hir.sizes import Length, linear, node_of, product
from tf2rank.hir.values import Computed, Operand, Value, known, zero_of
from tf2rank.importer.tensorflow.ops.gathers import gathered, require_in_range
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import columns_of, sparse_tensor
from tf2rank.ir.nodes import Number
from tf2rank.lowering.fields import feed_in_order


def raveled(columns: Sequence[Operand], shape: Sequence[Length]) -> Operand:
    """Each entry's number among all cells."""
    flat = columns[0]
    for column, length in zip(columns[1:], shape[1:], strict=True):
        flat = add(multiply(flat, known(length, "int64")), column)
    return flat


def unraveled(flat: Operand, shape: Sequence[Length]) -> list[Operand]:
    columns: list[Operand] = []
    for length in reversed(shape[1:]):
        columns.insert(0, apply("floor_mod", [flat, known(length, "int64")], "int64"))
        flat = apply("floor_div", [flat, known(length, "int64")], "int64")
    return [flat, *columns]


def densified(
    op: Op, columns: Sequence[Operand], values: Operand, shape: Sequence[Length], default: Operand
) -> Operand:
    for column, length in zip(columns, shape, strict=True):
        require_in_range(op, column, length)
    return scatter(values, columns, shape, ONLY, default)


@lowers("SparseToDense")
def to_dense(op: Op) -> Value:
    columns = columns_of(op[0] if op[0].rank else expand_dims(op[0], 0))
    return densified(op, columns, broadcast_to(op[2], columns[0].shape), op.lengths(1), op[3])


@lowers("SparseReshape")
def sparse_reshape(op: Op) -> Outputs:
    """The axes that stay are left alone, so that their indices are too."""
    old, columns = op.lengths(1), columns_of(op[0])
    new = resolved_shape(op.lengths(2), old)
    most = min(len(old), len(new))
    first = next((n for n in range(most) if old[n] != new[n]), most)
    kept = next((n for n in range(most - first) if old[-1 - n] != new[-1 - n]), most - first)
    was, now = slice(first, len(old) - kept), slice(first, len(new) - kept)
    flat = raveled(columns[was], old[was]) if old[was] else broadcast_to(known(0, "int64"), columns[0].shape)
    columns[was] = unraveled(flat, new[now]) if new[now] else []
    return sparse_tensor(columns, op[0], new)[::2] if old != new else [op[0], known(new, "int64")]


@lowers("SparseReorder")
def reorder(op: Op) -> Outputs:
    shape, columns = op.lengths(2), columns_of(op[0])
    tensors = along_one_axis(columns)
    varying = [linear(each.node) for each in tensors if not isinstance(each.node, Number)]
    if varying == [linear(loop.var) for loop in loops_of(tensors[0].axes)]:
        return op.operands[:2]
    keys, *parts = grouped([raveled(columns[1:], shape[1:]), op[1], *columns], columns[0], shape[0])
    values, *columns = ragged.in_order_of(keys, parts)
    return sparse_tensor(columns, values, shape)[:2]


def _filled(
    columns: Sequence[Operand], values: Operand, rows: Length, default: Operand
) -> tuple[list[Operand], Operand]:
    """The columns and then the values, with one entry in each row that had none; and which rows those are."""
    parts = grouped([*columns[1:], values], columns[0], rows)
    outer, inner = parts[0].axes
    if not has_rows(outer) and not loops_of([inner]):  # a sequence column, which looks up each step alone
        feed_in_order(parts[-1].node)
    is_empty = simplify(scalars.integer("equal", node_of(length_of(inner)), 0))
    fills = [known(0, "int64")] * (len(parts) - 1) + [default]
    parts = [Computed(address_of(outer), parts[0].axes, "int64"), *parts]
    added = [replace(parts[0], axes=(outer, (Filter(is_empty),)))]
    added += [Computed(as_computed(fill).node, added[0].axes, fill.dtype) for fill in fills]
    joined = [
        part if isinstance(is_empty, Number) and not is_empty.value else concat([part, more], 1)
        for part, more in zip(parts, added, strict=True)
    ]
    return list(map(ragged.flattened, joined)), Computed(is_empty, (outer,), "bool")


@lowers("SparseFillEmptyRows")
def fill_empty_rows(op: Op) -> Outputs:
    (*columns, values), is_empty = _filled(columns_of(op[0]), op[1], op.lengths(2)[0], op[3])
    return [*sparse_tensor(columns, values, ())[:2], is_empty]


@lowers("RaggedFillEmptyRows")
def fill_empty_ragged_rows(op: Op) -> Outputs:
    parts, is_empty = _filled([op[0]], op[1], op.lengths(2)[0], op[3])
    return [*parts, is_empty]


@lowers("SparseSlice")
def sparse_slice(op: Op) -> Outputs:
    columns, starts, is_inside = columns_of(op[0]), op.lengths(3), known(True, "bool")
    shape = [
        calculate("maximum", calculate("minimum", n - s, size), 0)
        for n, s, size in zip(op.lengths(2), starts, op.lengths(4), strict=True)
    ]
    columns = [subtract(column, known(start, "int64")) for column, start in zip(columns, starts, strict=True)]
    inside: Operand = broadcast_to(is_inside, columns[0].shape)
    for column, size in zip(columns, op.lengths(4), strict=True):
        inside = both(inside, in_range(column, size))
    values, *columns = ragged.filtered([op[1], *columns], inside)
    return sparse_tensor(columns, values, shape)


@lowers("SparseConcat")
def sparse_concat(op: Op) -> Outputs:
    count = op.attrs["N"]
    shapes = [op.lengths(2 * count + number) for number in range(count)]
    axis, lists = axis_number(op.attrs["concat_dim"], len(shapes[0])), []
    if not axis:
        raise CrossRow("joins sparse tensors along the batch")
    for number, shape in enumerate(shapes):
        columns = columns_of(op[number])
        columns[axis] = add(columns[axis], known(sum((each[axis] for each in shapes[:number]), 0), "int64"))
        lists.append(
            grouped([*columns, op[count + number]], raveled(columns[:axis], shape[:axis]), product(shape[:axis]))
        )
    *columns, values = (ragged.flattened(concat(parts, 1)) for parts in zip(*lists, strict=True))
    return sparse_tensor(
        columns, values, [*shapes[0][:axis], sum((each[axis] for each in shapes), 0), *shapes[0][axis + 1 :]]
    )


@lowers("SparseReduceSum", "SparseReduceMax")
def sparse_reduction(op: Op) -> Value:
    shape, columns, aggregator = op.lengths(2), columns_of(op[0]), op.type[-3:].lower()
    chosen = {axis_number(axis, len(shape)) for axis in op.integers(3)}
    kept = [axis for axis in range(len(shape)) if axis not in chosen]
    result = scatter(op[1], [columns[a] for a in kept], [shape[a] for a in kept], aggregator, zero_of(op[1].dtype))
    result = kept_exact(op, result) if aggregator == "sum" else result
    return (
        reshape(result, [1 if axis in chosen else n for axis, n in enumerate(shape)])
        if op.attrs["keep_dims"]
        else result
    )


@lowers("SparseSoftmax")
def sparse_softmax(op: Op) -> Value:
    shape, columns = op.lengths(2), columns_of(op[0])
    (logits,) = grouped([op[1]], raveled(columns[:-1], shape[:-1]), product(shape[:-1]))
    return ragged.flattened(op.run("Softmax", logits))


@lowers("SparseTensorDenseMatMul")
def sparse_product(op: Op) -> Value:
    order = slice(None, None, -1 if op.attrs["adjoint_a"] else 1)
    (rows, ids), shape = columns_of(op[0])[order], op.lengths(2)[order]
    matrix = transpose(op[3], [1, 0]) if op.attrs["adjoint_b"] else op[3]
    if isinstance(along_one_axis([ids])[0].node, Var) and isinstance(shape[1], int):  # it was dense, or is short
        dense = densified(op, [rows, ids], op[1], shape, zero_of(op[1].dtype))
        return contraction.matmul(dense, matrix)
    return scatter(multiply(gathered(op, matrix, ids, 0), expand_dims(op[1], 1)), [rows], shape[:1], "sum")


@lowers("SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseDenseCwiseAdd")
def with_dense_operand(op: Op) -> Outputs:
    dense, columns = op[3], columns_of(op[0])[len(op.lengths(2)) - op[3].rank :]
    columns = [
        broadcast_to(known(0, "int64"), column.shape) if n == 1 else column
        for column, n in zip(columns, dense.shape, strict=True)
    ]
    arithmetic = {"Mul": "Mul", "Div": "Div", "Add": "AddV2"}[op.type[-3:]]
    return op.run(arithmetic, op[1], gather_cells(as_computed(dense), columns))  # type: ignore[no-any-return]
