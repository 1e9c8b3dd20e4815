"""tf.sets: each list along the last axis is a set."""

from collections.abc import Sequence

from tf2rank.hir import scalars
from tf2rank.hir.axes import Filter, address_of, folded, inside, length_of, loops_of
from tf2rank.hir.builders import ragged
from tf2rank.hir.builders.layout import as_computed, opened, settled, with_variables
from tf2rank.hir.builders.movement import concat, merge_axes
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.builders.scattering import grouped
from tf2rank.hir.nodes import Monoid, Var
from tf2rank.hir.sizes import Length, node_of, product
from tf2rank.hir.values import Computed, Value, known
from tf2rank.importer.tensorflow.ops.features.sparse import raveled, unraveled
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import columns_of, sparse_tensor
from tf2rank.ir.nodes import Node

_ANY = Monoid("max", "bool")


def _sets(op: Op, first: int, is_sparse: bool) -> tuple[Computed, Sequence[Length]]:
    """As [sets, items], and the shape of the sets."""
    if not is_sparse:
        return opened(opened(as_computed(merge_axes(op[first], 0, op[first].rank - 1)), 0), 1), op[first].shape[:-1]
    shape = op.lengths(first + 2)[:-1]
    return grouped([op[first + 1]], raveled(columns_of(op[first])[:-1], shape), product(shape))[0], shape


def _is_in(item: Computed, others: Computed, is_earlier: bool = False) -> Node:
    others = with_variables(others, {loop.var: Var(loop.var.limit) for loop in loops_of(others.axes[1:])})
    tests = [scalars.apply("equal", [item.node, others.node], [item.dtype] * 2, "bool")]
    if is_earlier:  # filters do not change the order
        places = [address_of(loops_of(each.axes[1:])) for each in (others, item)]
        tests.append(scalars.integer("less", *places))
    return folded(_ANY, others.axes[1], scalars.all_of(*tests), inside([*item.axes[0], *item.axes[1]]))


def _kept(items: Computed, *conditions: Node) -> Computed:
    """Each item once, where the conditions hold."""
    is_first = scalars.negated(_is_in(items, items, is_earlier=True))
    return Computed(
        items.node, (items.axes[0], (*items.axes[1], Filter(scalars.all_of(is_first, *conditions)))), items.dtype
    )


@lowers("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def set_operation(op: Op) -> Outputs:
    is_sparse, operation = op.type.startswith("Sparse"), op.attrs["set_operation"]
    (first, shape), (second, _) = _sets(op, 0, is_sparse), _sets(op, 3 if is_sparse else 1, "ToSparse" in op.type)
    second = along(second, 0, first.axes[0])
    if operation == b"b-a":
        first, second = second, first
    is_shared = _is_in(first, second)
    result = _kept(first, is_shared if operation == b"intersection" else scalars.negated(is_shared))
    if operation == b"union":
        result = opened(opened(as_computed(concat([result, _kept(second)], 1)), 0), 1)
    outer, inner = result.axes
    lengths = settled(Computed(node_of(length_of(inner)), (outer,), "int64"))
    values, owners = ragged.in_order_of(result, [result, Computed(address_of(outer), result.axes, "int64")])
    positions = ragged.ranges(known(0, "int64"), lengths).values
    op.frame.context.sets.add(values)
    return sparse_tensor([*unraveled(owners, shape), positions], values, [*shape, ragged.longest(lengths)])


@lowers("SetSize")
def set_size(op: Op) -> Value:
    items, shape = _sets(op, 0, is_sparse=True)
    distinct = items if op.inputs[1] in op.frame.context.sets else _kept(items)
    return reshape(settled(Computed(node_of(length_of(distinct.axes[1])), distinct.axes[:1], "int32")), shape)
