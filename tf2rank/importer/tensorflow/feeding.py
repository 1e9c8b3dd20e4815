"""The values that stand in for a model's inputs."""

from collections.abc import Mapping

from tf2rank.encoding import interface
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.hir.axes import Axis, dims_of, row_loops
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.layout import plain_axes, require_small
from tf2rank.hir.builders.ragged import Lists
from tf2rank.hir.dtypes import cell_of
from tf2rank.hir.nodes import Var
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.values import Computed, Failed, Value, known
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.endpoints import Source
from tf2rank.importer.tensorflow.rows import RowAxes, RowPart
from tf2rank.importer.tensorflow.sparse import sparse_parts
from tf2rank.ir.nodes import Number, Side, originating_in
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
            elif source.composite:
                values = _listed(context, source, rows, side)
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


def _variables(rows: Mapping[int, RowPart]) -> list[Var]:
    return [part.loop.var for part in sorted(rows.values(), key=lambda part: part.name)]


def _listed(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> list[Value]:
    item_shape = (source.shape or ())[len(rows) + 1 :]
    parts = tuple(rows.values())
    is_usual = len(source.tensors) == 2 if source.composite == "ragged" else not item_shape
    if list(rows) != list(range(len(rows))) or not rows or None in item_shape or not is_usual:
        raise Refusal(f"a {source.composite} input must be [batch, items]. Export it in that shape.")
    cells = tuple(size or 0 for size in item_shape)
    item_axes = _axes(source, {}, cells)
    names = tuple(part.name for part in parts)
    context.inputs[source.name] = SignatureInput(
        source.name, source.dtype, names, composite=source.composite, parts=source.parts
    )
    feature = Feature(source.name, source.dtype, cells, side, is_list=True)
    items = context.add_feature(feature, dims_of(item_axes), _variables(rows))
    lists = Lists.of(items, tuple(part.loop for part in parts), source.dtype, item_axes)
    if source.composite == "ragged":
        return [lists.values, lists.splits()]
    context.sparse_inputs[items] = source.name
    return sparse_parts(lists, [(part.loop,) for part in parts])
