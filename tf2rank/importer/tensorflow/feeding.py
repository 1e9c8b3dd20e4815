"""The values that stand in for a model's inputs."""

from collections.abc import Mapping

from tf2rank.encoding import interface
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.hir.axes import Axis, RowPart, dims_of
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.layout import plain_axes, require_small
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.values import Computed, Failed, Value, cell_of, known
from tf2rank.importer.tensorflow import ops
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.endpoints import Source
from tf2rank.importer.tensorflow.rows import RowAxes
from tf2rank.importer.tensorflow.sparse import ragged_components, sparse_components
from tf2rank.ir.nodes import Number, Side, originating_in
from tf2rank.ir.tensor import Array


def feed(context: Context, source: Source, row_axes: RowAxes) -> None:
    rows = row_axes.by_input[source.name]
    every_part = {part for parts in row_axes.by_input.values() for part in parts.values()}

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
    return tuple((rows[axis],) if axis in rows else parts for axis, parts in enumerate(plain_axes(sizes)))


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
    return Computed(
        context.add_feature(Feature(source.name, source.dtype, cells, side), dims_of(axes)), axes, source.dtype
    )


def _listed(context: Context, source: Source, rows: Mapping[int, RowPart], side: Side) -> list[Value]:
    ops.load()  # basic ops have special cases for lists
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
    items = context.add_feature(Feature(source.name, source.dtype, cells, side, is_list=True), dims_of(item_axes))
    row_axes = tuple((part,) for part in parts)
    if source.composite == "sparse":
        return sparse_components(items, row_axes)
    return ragged_components(items, row_axes[0], item_axes)
