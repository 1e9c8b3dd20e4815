"""Writing windows at starts that are operands."""

import math
from collections.abc import Sequence

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders import gathering, scattering
from tf2rank.hir.builders.elementwise import compare, maximum, minimum, select
from tf2rank.hir.builders.functions import logical_and, truth_of
from tf2rank.hir.builders.layout import as_computed, iota, require_small
from tf2rank.hir.builders.movement import concat, merge_axes, take, take_or
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.monoids import neutral
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Known, Operand, known
from tf2rank.importer.stablehlo.ops.gathers import clamped
from tf2rank.importer.stablehlo.ops.indexing import Windows, rearranged, single_start
from tf2rank.importer.stablehlo.ops.reductions import aggregated
from tf2rank.importer.stablehlo.patterns import aggregator_of, parameter_of
from tf2rank.importer.stablehlo.registry import Op, lowers
from tf2rank.importer.stablehlo.tensors import Pieces, Plain, Shape, Tensor, fixed, replaced
from tf2rank.importer.stablehlo.terms import Body
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_UNCERTAIN_ITERATIONS


@lowers("scatter")
def scatter(op: Op) -> Sequence[Tensor]:
    """As in XLA, a window that does not lie wholly inside is left out."""
    term, count = op.term, len(op.term.types)
    operands, indices, updates = op.tensors[:count], op.tensors[count], op.tensors[count + 1 :]
    dropped = [*term["inserted_window_dims"], *term["input_batching_dims"]]
    own = iter(updates[0].shape[axis] for axis in term["update_window_dims"])
    window = tuple(1 if axis in dropped else next(own) for axis in range(operands[0].rank))
    batching = term["input_batching_dims"], term["scatter_indices_batching_dims"]
    indexed = term["scatter_dims_to_operand_dims"]
    windows = Windows.of(operands[0], indices, window, term["index_vector_dim"], indexed, batching)
    return scattered(
        op, operands, updates, windows, windows.layout(term["update_window_dims"], dropped), term.bodies[0]
    )


@lowers("dynamic_update_slice")
def dynamic_update_slice(op: Op) -> Tensor:
    operand, update, *starts = op.tensors
    windows = Windows((), update.shape, {}, {}).fitted_to(operand)
    partial = [axis for axis in range(operand.rank) if update.shape[axis] != operand.shape[axis]]
    if not all(isinstance(each.shape[axis], int) for axis in partial for each in (operand, update)):
        for axis in partial:
            ids, end = op.integers.cast(starts[axis].cells, "int64"), operand.shape[axis] - update.shape[axis]
            windows.starts[axis] = Plain(minimum(maximum(ids, known(0, "int64")), known(end, "int64")))
        return _along_open_axes(op, operand, update, windows, windows.layout(range(operand.rank), []), None)
    if len(partial) == 1 and (start := single_start(starts[axis := partial[0]])) is not None:
        # A loop collects its results this way, and they stay apart until all are read at once.
        length, size = operand.length(axis, "writes"), update.length(axis, "writes")
        first = fixed(clamped(start, size, length), "writes")
        pieces = [operand.sliced(axis, 0, first), update, operand.sliced(axis, first + size, length)]
        return Pieces.of(pieces, axis, op.term.path)
    for axis in partial:
        last = operand.length(axis, "writes") - update.length(axis, "writes")
        windows.starts[axis] = Plain(op.integers.clipped(starts[axis].cells, 0, last))
    return scattered(op, [operand], [update], windows, windows.layout(range(operand.rank), []), None)[0]


def scattered(
    op: Op,
    operands: Sequence[Tensor],
    updates: Sequence[Tensor],
    windows: Windows,
    layout: Sequence[str],
    body: Body | None,
) -> Sequence[Tensor]:
    """`layout` labels the updates' axes. Without a body an update replaces the cell."""
    shape, integers = operands[0].shape, op.integers
    if {each.shape for each in updates} != {tuple(map(windows.length_of, layout))} or operands[-1].shape != shape:
        raise Refusal(f"its updates {list(updates[0].shape)} do not fit. Check the shapes given with --shape.")
    if 0 in (*updates[0].shape, *shape):
        return operands
    if body is not None and list(map(parameter_of, body)) == list(range(len(operands), 2 * len(operands))):
        body = None
    written = [shape[axis] for axis in _addressed(windows, shape)]
    written += [length for axis, length in enumerate(windows.count) if axis not in windows.paired.values()]
    if len(operands) == 1 and not all(isinstance(length, int) for length in written):
        return [_along_open_axes(op, operands[0], updates[0], windows, layout, body)]
    starts: dict[int, Operand] = {}
    is_inside: Operand = known(True, "bool")
    for axis, size in enumerate(windows.sizes):
        start = (
            windows.starts[axis].cells if axis in windows.starts else known(np.zeros([1] * len(windows.count)), "int64")
        )
        last = 0
        if axis not in windows.paired and size != shape[axis]:
            last = fixed(shape[axis], "writes") - fixed(size, "writes")
            starts[axis] = integers.clipped(start, 0, last) if isinstance(start, Known) else start
        start = integers.cast(start, "int64")
        for relation, limit in ((">=", 0), ("<=", last)):
            is_inside = logical_and(is_inside, integers.compare(relation, start, known(limit, "int64")))

    # Both sides get the axes that they share, and then one for the cells that are written or for the updates.
    labels, lengths = list(map(windows.label, range(len(shape)))), [fixed(shape[axis], "writes") for axis in starts]
    addressed = [labels[axis] for axis in starts]
    shared = [label for label in labels if label not in addressed]
    each_update = [label for label in windows.count_labels if label not in shared] + addressed
    update_shape = [fixed(windows.length_of(label), "adds up or writes") for label in each_update]

    def flat(value: Operand, own: Sequence[str], last: Sequence[str], last_shape: Sequence[int]) -> Operand:
        value = rearranged(value, own, [*shared, *last])
        return merge_axes(Plain(value, (*value.shape[: len(shared)], *last_shape)).full, len(shared), len(last))

    targets, target_labels = windows.cell_numbers(op, starts, lengths) if starts else (known(0, "int64"), [])
    target_labels = target_labels or windows.count_labels
    targets = Plain(targets, (1,) * len(target_labels)).cells if not starts else targets
    if truth_of(is_inside) is not True:
        is_inside = rearranged(Plain(is_inside, windows.count).cells, windows.count_labels, target_labels)
        targets = select(is_inside, targets, known(-1, "int64"))
    old = [flat(each.cells, labels, addressed, lengths) for each in operands]
    new = [flat(each.cells, layout, each_update, update_shape) for each in updates]
    targets = flat(targets, target_labels, each_update, update_shape)
    if isinstance(targets, Known) and set(targets.shape[:-1]) <= {1} and not targets.has_sizes:
        results = _at_known_places(op, old, new, _sources(targets.array.ravel(), math.prod(lengths)), body)
    else:
        results = _at_computed_places(op, old, new, targets, body)
    return [
        Plain(rearranged(reshape(each, (*each.shape[:-1], *lengths)), [*shared, *addressed], labels), shape)
        for each in results
    ]


def _addressed(windows: Windows, shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(windows.sizes) if axis not in windows.paired and size != shape[axis]]


def _along_open_axes(
    op: Op, operand: Tensor, update: Tensor, windows: Windows, layout: Sequence[str], body: Body | None
) -> Tensor:
    """Where the updates or their targets lie along the batch or a list, as in a segment sum or a multi-hot vector."""
    shape, integers, labels = operand.shape, op.integers, list(map(windows.label, range(operand.rank)))
    addressed = _addressed(windows, shape)
    leading = [*sorted(windows.paired), *addressed]
    rest = [label for axis, label in enumerate(labels) if axis not in leading]
    sources = [*windows.count_labels, *(labels[axis] for axis in addressed)]
    source_shape = tuple(map(windows.length_of, sources))

    def flat(value: Operand, own: Sequence[str], others: Sequence[str] = ()) -> Operand:
        value = rearranged(value, own, [*sources, *others])
        return merge_axes(Plain(value, source_shape + value.shape[len(sources) :]).full, 0, len(sources))

    def counted(label: str) -> Operand:
        return rearranged(iota(windows.length_of(label)), [label], sources)

    starts = {axis: Plain(known(0, "int64"), windows.count) for axis in addressed} | windows.starts
    places = {axis: counted(labels[axis]) for axis in windows.paired}
    is_inside: Operand = known(True, "bool")
    for axis, tensor in starts.items():
        start = rearranged(integers.cast(tensor.cells, "int64"), windows.count_labels, sources)
        if axis in addressed:
            places[axis] = integers.arithmetic("add", start, counted(labels[axis]))
        if axis not in addressed or windows.sizes[axis] != 1:  # a single cell that is outside is dropped anyway
            is_inside = logical_and(is_inside, gathering.in_range(start, shape[axis] - windows.sizes[axis] + 1))
    if not leading:
        fixed(sizes.product(windows.count), "adds up or writes")
    if truth_of(is_inside) is not True:
        places[leading[-1]] = select(is_inside, places[leading[-1]], known(-1, "int64"))

    def spread(values: Operand, aggregator: str, default: Operand | None = None) -> Operand:
        positions, lengths = [flat(places[axis], sources) for axis in leading], [shape[axis] for axis in leading]
        result = scattering.scatter(values, positions, lengths, aggregator, default)
        return rearranged(result, [*(labels[axis] for axis in leading), *rest[: result.rank - len(leading)]], labels)

    if body is not None and (aggregator := aggregator_of(body)):
        totals = integers.wrapped(spread(flat(update.cells, layout, rest), aggregator))
        return Plain(op.apply(body, [operand.cells, totals])[0], shape)
    repeated = [length for axis, length in enumerate(windows.count) if axis not in windows.paired.values()]
    if body is None and set(update.cells.shape) <= {1}:
        new = reshape(update.cells, ())
    elif set(repeated) <= {1}:
        new = spread(flat(update.cells, layout, rest), scattering.ONLY)
    else:
        raise Refusal(
            "it writes along the batch or a list of open length, and several updates may go to one cell. Combine "
            "them by a sum, a minimum or a maximum, or give the list a length."
        )
    is_written = spread(flat(known(True, "bool"), []), "max", known(False, "bool"))
    new = new if body is None else op.apply(body, [operand.cells, new])[0]
    return Plain(select(is_written, new, operand.cells), shape)


def _sources(targets: Array, count: int) -> Array:
    """For each cell, the numbers of the updates that go to it, in order, and then -1."""
    order = np.flatnonzero(targets >= 0)
    order = order[np.argsort(targets[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    require_small(shape := (count, int(turn.max(initial=0)) + 1))
    sources = np.full(shape, -1)
    sources[targets[order], turn] = order
    return sources


def _at_known_places(
    op: Op, old: Sequence[Operand], new: Sequence[Operand], sources: Array, body: Body | None
) -> Sequence[Operand]:
    count, axis = len(sources), old[0].rank - 1
    if body is None:
        last = sources.max(axis=1)
        chosen = np.where(last < 0, np.arange(count), count + last)
        return [take(_joined(pair), axis, chosen) for pair in zip(old, new, strict=True)]
    if aggregator := aggregator_of(body):
        updates = take_or(new[0], axis, sources, known(neutral(aggregator, new[0].dtype), new[0].dtype))
        return op.apply(body, [old[0], aggregated(op, updates, aggregator, [axis + 1])])
    _require_few(sources.shape[1])
    for turn in sources.T:
        changed = op.apply(body, [*old, *(take(each, axis, np.maximum(turn, 0)) for each in new)])
        old = [select(known(turn >= 0, "bool"), *pair) for pair in zip(changed, old, strict=True)]
    return old


def _joined(values: Sequence[Operand]) -> Operand:
    """Along the last axis. The others broadcast."""
    shape = [next((n for n in lengths if n != 1), 1) for lengths in zip(*(v.shape for v in values), strict=True)]
    return concat([Plain(each, replaced(shape, each.rank - 1, each.shape[-1])).full for each in values], -1)


def _at_computed_places(
    op: Op, old: Sequence[Operand], new: Sequence[Operand], targets: Operand, body: Body | None
) -> Sequence[Operand]:
    """Each update's place is compared with every cell's."""
    axis = targets.rank - 1
    cells, updates = fixed(old[0].shape[-1], "writes"), fixed(targets.shape[-1], "writes")
    require_small([cells, updates])
    hits = compare("==", expand_dims(targets, -2), known(np.arange(cells)[:, None], "int64"))
    if body is not None and (aggregator := aggregator_of(body)):
        terms = select(hits, expand_dims(new[0], -2), known(neutral(aggregator, new[0].dtype), new[0].dtype))
        return op.apply(body, [old[0], aggregated(op, terms, aggregator, [axis + 1])])
    if body is None and updates > 1:
        last = reduce(select(hits, known(np.arange(updates), "int64"), known(-1, "int64")), "max", [-1])
        chosen = [gathering.gather(each, as_computed(last), axis, axis) for each in new]
        return [select(compare(">=", last, known(0, "int64")), *pair) for pair in zip(chosen, old, strict=True)]
    _require_few(updates)
    for turn in range(updates):
        changed = [take(each, axis, np.array([turn])) for each in new]
        changed = changed if body is None else op.apply(body, [*old, *changed])
        old = [select(take(hits, -1, turn), *pair) for pair in zip(changed, old, strict=True)]
    return old


def _require_few(turns: int) -> None:
    if turns > MAX_UNCERTAIN_ITERATIONS:
        raise Refusal(
            f"it applies up to {turns} updates to a cell one after another, and the limit is "
            f"{MAX_UNCERTAIN_ITERATIONS}. Combine them by a sum, a product, a minimum or a maximum."
        )
