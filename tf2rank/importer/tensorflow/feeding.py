"""The values that stand in for a model's inputs."""

from collections.abc import Mapping
from dataclasses import replace

from tf2rank.encoding import interface
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.hir import scalars
from tf2rank.hir.assumptions import are_equally_long, assume, checks, identify
from tf2rank.hir.axes import Axis, Loop, address_of, dims_of, length_of, row_loops
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.layout import plain_axes, require_small
from tf2rank.hir.builders.movement import sliced
from tf2rank.hir.builders.ragged import Lists, longest, unpacked
from tf2rank.hir.builders.reshaping import expand_dims
from tf2rank.hir.dtypes import cell_of
from tf2rank.hir.folds import length
from tf2rank.hir.nodes import Apply, Item, Var
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.sizes import linear
from tf2rank.hir.values import Computed, Failed, Value, known
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.endpoints import Source
from tf2rank.importer.tensorflow.rows import RowAxes, RowPart
from tf2rank.importer.tensorflow.sparse import sparse_parts, sparse_tensor
from tf2rank.ir.nodes import Node, Number, Side, originating_in
from tf2rank.ir.tensor import Array


def feed(context: Context, source: Source, row_axes: RowAxes) -> None:
    rows = row_axes.by_input[source.name]
    every_part = {part for parts in row_axes.by_input.values() for part in parts.values()}

    row_loops().update({part.loop.var: part.loop for part in every_part})

    # What is the same for a whole batch, or for a whole list of documents, can only come with the query.
    side = context.side_of(source.name) if len(rows) == len(every_part) else Side.QUERY
    values: list[Value]
    try:
        with originating_in(source.name):
            if source.value is not None:
                values = [_fixed(context, source, source.value, rows)]
            elif source.is_nested:
                values = _lists_of_lists(context, source, rows, side)
            elif source.composite:
                values = _listed(context, source, rows, side)
            elif _has_open_length(source, rows):
                values = [_dense_lists(context, source, rows, side)]
            else:
                values = [_dense(context, source, rows, side)]
    except Refusal as refusal:
        values = [Failed(Problem(source.name, "Placeholder", str(refusal)))] * len(source.tensors)
        context.inputs[source.name] = SignatureInput(source.name, source.dtype, (), is_ignored=True)
    context.fed.update(zip(source.tensors, values, strict=False))


def _axes(source: Source, rows: Mapping[int, RowPart], shape: tuple[int | None, ...]) -> tuple[Axis, ...]:
    cell_of(source.dtype)
    if any(size is None and axis not in rows for axis, size in enumerate(shape)):
        example = ",".join("None" if axis in rows else str(size or "SIZE") for axis, size in enumerate(shape))
        raise Refusal(
            f"its shape {list(shape)} is open, and Vespa needs sizes. Pass --shape '{source.name}={example}'."
        )
    sizes = [1 if axis in rows or size is None else size for axis, size in enumerate(shape)]
    require_small(sizes)
    return tuple((rows[axis].loop,) if axis in rows else parts for axis, parts in enumerate(plain_axes(sizes)))


def _fixed(context: Context, source: Source, value: Array, rows: Mapping[int, RowPart]) -> Value:
    cells = tuple(value.ravel().tolist())
    context.inputs[source.name] = SignatureInput(source.name, source.dtype, (), is_ignored=True, fixed=cells)
    if None not in (source.shape or ()):
        return known(value, source.dtype)
    template = Computed(Number(0), _axes(source, rows, source.shape or ()), source.dtype)
    return broadcast_to(known(value, source.dtype), template.shape)


def _dense(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> Computed:
    if source.shape is None and not rows:
        raise Refusal(f"its rank is unknown. Pass its shape, with None for the batch: --shape '{source.name}=None,9'.")
    shape = (None,) if source.shape is None else source.shape
    axes = _axes(source, rows, shape)
    declared: list[interface.Axis] = [rows[axis].name if axis in rows else size or 0 for axis, size in enumerate(shape)]
    context.inputs[source.name] = SignatureInput(source.name, source.dtype, tuple(declared))
    cells = tuple(size for size in declared if isinstance(size, int))
    if 0 in cells:
        raise Refusal("it has no cells. Export the model without it.")
    node = context.add_feature(Feature(source.name, source.dtype, cells, side), dims_of(axes), _variables(rows))
    return Computed(node, axes, source.dtype)


def _has_open_length(source: Source, rows: Mapping[int, RowPart]) -> bool:
    """Whether it is [rows..., None, ...] with no other open axis. One query's list may be [None] or [1, None]."""
    open_axes = [axis for axis, size in enumerate(source.shape or ()) if size is None and axis not in rows]
    if not rows and source.shape and source.shape[:2] == (1, None):
        return open_axes == [1]
    return list(rows) == list(range(len(rows))) and open_axes == [len(rows)]


def _dense_lists(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> Computed:
    """Each row's cells are a list, with whatever padding the caller has put in it.

    All lists of one call are equally long. So the axis gets a length that is of no row in particular, and yet is each
    row's own: it can size other tensors, and enter a score, as it could not if it were the batch's longest.
    """
    shape = source.shape or ()
    ones = 0 if rows else shape.index(None)
    lists = _lists(context, replace(source, composite="ragged", shape=shape[ones:]), rows, side)
    feature = context.features[source.name]
    width = length(context.add_feature(feature, dims_of(lists.item_axes), ()))
    context.open_lengths[width] = source.name, shape
    identify(linear(width) - linear(lists.loop.count))
    axes = (*[()] * ones, *((loop,) for loop in lists.outer), (Loop(lists.loop.var, width),), *lists.item_axes)
    return Computed(lists.item, axes, source.dtype)


def fixed_lengths(context: Context) -> list[Problem]:
    """Inputs of open length that the graph takes at one length only, as a dense layer does. They are no lists."""
    problems = []
    for holds, (_, limit) in checks().items():
        match holds:
            case Apply("equal" | "less_equal", (width, Number(size)) | (Number(size), width)) if not limit:
                if source := context.open_lengths.get(width):
                    problems.append(Problem(source[0], "Placeholder", _has_one_length(*source, int(size))))
    return problems


def _has_one_length(name: str, shape: tuple[int | None, ...], size: int) -> str:
    last = len(shape) - 1 - shape[::-1].index(None)
    example = ",".join(map(str, (*shape[:last], size, *shape[last + 1 :])))
    return f"its shape {list(shape)} is open, and the model takes one size. Pass --shape '{name}={example}'."


def _variables(rows: Mapping[int, RowPart]) -> list[Var]:
    return [part.loop.var for part in sorted(rows.values(), key=lambda part: part.name)]


def _lists(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> Lists:
    item_shape = (source.shape or ())[len(rows) + 1 :]
    parts = tuple(rows.values())
    cells = tuple(size or 0 for size in item_shape)
    item_axes = _axes(source, {}, cells)
    names = tuple(part.name for part in parts)
    context.inputs[source.name] = SignatureInput(
        source.name, source.dtype, names, composite=source.composite, parts=source.parts
    )
    feature = Feature(source.name, source.dtype, cells, side, is_list=True)
    items = context.add_feature(feature, dims_of(item_axes), _variables(rows))
    return Lists.of(items, tuple(part.loop for part in parts), source.dtype, item_axes)


def _listed(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> list[Value]:
    if source.is_too_deep:
        raise Refusal("it has over two ragged axes, and tf2rank takes at most lists of lists. Merge or pool one first.")
    item_shape = (source.shape or ())[len(rows) + 1 :]
    is_usual = bool(source.parts) or len(source.tensors) == 2 if source.composite == "ragged" else not item_shape
    if list(rows) != list(range(len(rows))) or not rows or None in item_shape or not is_usual:
        raise Refusal(f"a {source.composite} input must be [batch, items]. Export it in that shape.")
    lists = _lists(context, source, rows, side)
    if source.composite == "ragged":
        return _ragged_parts(context, source, lists)
    axes: list[Axis] = [(part.loop,) for part in rows.values()]
    if source.name in context.assumed.sparse_vectors:
        return _sparse_vector(context, source, lists, axes, side, _variables(rows))
    context.sparse_inputs[lists.item.operands[0]] = source.name
    return sparse_parts(lists, axes)


def _ragged_parts(context: Context, source: Source, lists: Lists) -> list[Value]:
    if not source.parts:
        return [lists.values, lists.splits()]
    context.inputs[source.name] = replace(context.inputs[source.name], partition=source.partition)
    lists = _as_long_as(context.partitions.setdefault(source.tensors[1], lists.loop.count), lists)
    info, *count = source.partition_info
    if source.partition in ("lengths", "rowids"):
        partition = cast(lists.lengths if source.partition == "lengths" else lists.owners, info.dtype)
    elif source.partition == "splits":
        partition = lists.splits(info.dtype)
    else:
        partition = sliced(lists.splits(info.dtype), 0, *((None, -1) if source.partition == "starts" else (1, None)))
    return [
        lists.values,
        expand_dims(partition, 1) if info.shape == (None, 1) else partition,
        *(known(length_of(lists.outer), each.dtype) for each in count),
    ]


def _lists_of_lists(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> list[Value]:
    item_shape = (source.shape or ())[3:]
    if list(rows) != [0] or None in item_shape:
        raise Refusal("a list of lists must be [batch, lists, items]. Export it in that shape.")
    cells = tuple(size or 0 for size in item_shape)
    context.inputs[source.name] = SignatureInput(source.name, source.dtype, ("batch",), None, "ragged", source.parts)
    feature = Feature(source.name, source.dtype, cells, side, is_list=True, is_nested=True)
    outer = Lists.of(context.add_feature(feature, {}, _variables(rows)), (rows[0].loop,), "string")
    inner = unpacked(outer, source.dtype, _axes(source, {}, cells))
    dtypes = [info.dtype for info in source.partition_info] or ["int64"] * 2
    return [inner.values, *map(Lists.splits, (outer, inner), dtypes)]


def _as_long_as(count: Node, lists: Lists) -> Lists:
    """Two features that are one tensor's halves, or have one partition. The encoder checks their lengths."""
    if count is not lists.loop.count:
        are_equally_long(linear(count), lists.loop.length, lists.outer)
    return lists._replace(loop=Loop(lists.loop.var, count))


def columns_name(source: Source) -> str:
    return f"{source.name}_columns"


def _sparse_vector(
    context: Context, source: Source, lists: Lists, axes: list[Axis], side: Side, rows: list[Var]
) -> list[Value]:
    """The entries' columns are a second list."""
    name, width = columns_name(source), context.assumed.sparse_vectors[source.name]
    given = context.inputs[source.name] = replace(context.inputs[source.name], columns=name, width=width)
    context.inputs[name] = SignatureInput(name, "int64", given.shape, composite="sparse")
    items = context.add_feature(Feature(name, "int64", (), side, is_list=True), {}, rows)
    column = Item(items, lists.loop.var)
    own = _as_long_as(lists.loop.count, Lists(lists.outer, Loop(lists.loop.var, length(items)), column, "int64"))
    if width is None:
        assume(scalars.integer("greater_equal", column, 0), "a column is negative", (own.loop,))
    else:
        assume(scalars.is_below(column, Number(width)), f"a column is not from 0 to {width - 1}", (own.loop,))
    columns = [*(lists.along(address_of(axis)) for axis in axes), lists.along(column)]
    last = width or longest(lists.along(scalars.integer("add", column, 1)))
    return sparse_tensor(columns, lists.values, [*map(length_of, axes), last])
