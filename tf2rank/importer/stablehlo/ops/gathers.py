"""Reading windows at starts that are operands. A start is moved so that its window lies inside."""

from collections.abc import Sequence

from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.elementwise import maximum, minimum
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import merge_axes, take
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Known, Operand, known
from tf2rank.importer.stablehlo.ops.indexing import Windows, rearranged, single_start
from tf2rank.importer.stablehlo.registry import Op, lowers
from tf2rank.importer.stablehlo.tensors import Plain, Tensor, replaced


@lowers("gather", "dynamic_gather")
def gather(op: Op) -> Tensor:
    term, (operand, indices, *_) = op.term, op.tensors
    window = term["slice_sizes"] if term.name == "gather" else op.lengths(2)
    dropped = [*term["collapsed_slice_dims"], *term["operand_batching_dims"]]
    if any(window[axis] != 1 for axis in dropped):
        raise Refusal(f"it cannot drop axes of a window {list(window)}. Check the shapes given with --shape.")
    batching = term["operand_batching_dims"], term["start_indices_batching_dims"]
    windows = Windows.of(operand, indices, window, term["index_vector_dim"], term["start_index_map"], batching)
    return gathered(op, operand, windows, windows.layout(term["offset_dims"], dropped))


@lowers("dynamic_slice")
def dynamic_slice(op: Op) -> Tensor:
    operand, *starts = op.tensors
    windows = Windows((), op.term["slice_sizes"], dict(enumerate(starts)), {}).fitted_to(operand)
    return gathered(op, operand, windows, windows.layout(range(operand.rank), []))


def clamped(start: Length, size: Length, length: Length) -> Length:
    start = calculate("maximum", start, 0)
    return 0 if start == 0 else calculate("minimum", start, length - size)


def gathered(op: Op, operand: Tensor, windows: Windows, order: Sequence[str]) -> Tensor:
    """The result has an axis for each of these labels."""
    labels, shape = list(map(windows.label, range(operand.rank))), tuple(map(windows.length_of, order))
    if 0 in shape:
        return Plain(known(0, operand.dtype), shape)
    starts: dict[int, Operand] = {}
    for axis, size in enumerate(windows.sizes):
        if axis in windows.paired or size == operand.shape[axis]:
            continue
        start = single_start(windows.starts[axis]) if axis in windows.starts else 0
        if start is not None:
            start = clamped(start, size, operand.shape[axis])
            operand = operand.sliced(axis, start, start + size)
        elif operand.cells.shape[axis] == 1:
            operand = Plain(operand.cells, replaced(operand.shape, axis, size))
        elif isinstance(last := operand.shape[axis] - size, int):
            starts[axis] = op.integers.clipped(windows.starts[axis].cells, 0, last)
        else:
            ids = op.integers.cast(windows.starts[axis].cells, "int64")
            starts[axis] = minimum(maximum(ids, known(0, "int64")), known(last, "int64"))
    if starts:
        return Plain(rearranged(*_at(op, operand.cells, labels, windows, starts), order), shape)
    kept = [label for label in labels if label in order]
    operand = operand.squeezed(axis for axis, label in enumerate(labels) if label not in order)
    return operand if kept == order else operand.spread(shape, [order.index(label) for label in kept])


def _at(
    op: Op, values: Operand, labels: Sequence[str], windows: Windows, starts: dict[int, Operand]
) -> tuple[Operand, list[str]]:
    """The windows, with their labels."""
    lengths = [values.shape[axis] for axis in starts]
    ids, id_labels = windows.cell_numbers(op, starts, lengths)
    addressed = [labels[axis] for axis in starts]
    varying = {label for label, length in zip(labels, values.shape, strict=True) if length != 1}
    varying_ids = [label for label, length in zip(id_labels, ids.shape, strict=True) if length != 1]

    # Axes along which both vary come first. The table's others keep their side of the axis that is read.
    shared = [label for label in varying_ids if label in varying and label not in addressed]
    own = [label for label in varying_ids if label not in shared]
    rest = [label for label in labels if label in varying and label not in (*shared, *addressed)]
    before = [label for label in rest if labels.index(label) < min(starts)]
    after, axis = rest[len(before) :], len(shared) + len(before)
    table = merge_axes(rearranged(values, labels, [*shared, *before, *addressed, *after]), axis, len(addressed))
    ids = rearranged(ids, id_labels, [*shared, *own])
    if isinstance(ids, Known) and not shared and not ids.has_sizes:
        picked = take(table, axis, ids.array)
    else:
        picked = gathering.gather(table, as_computed(ids), axis, len(shared))
    return picked, [*shared, *before, *own, *after]
