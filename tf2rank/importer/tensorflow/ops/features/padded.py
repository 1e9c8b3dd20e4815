"""Ops along a padded list that give each row the same result however long the batch's longest list is."""

from dataclasses import dataclass, replace

from tf2rank.encoding.interface import POSITION
from tf2rank.hir import sizes
from tf2rank.hir.axes import Positions
from tf2rank.hir.builders.elementwise import elementwise, subtract
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import take
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.nodes import Provided
from tf2rank.hir.refusal import CrossRow, Problem
from tf2rank.hir.values import FLOATS, Computed, Failed, Known, Operand, Value, filler_of, known
from tf2rank.importer.tensorflow.ops.features.to_dense import padded_axis, require_no_gaps, sliced_item, to_fixed
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, lowers_on
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Node, Number
from tf2rank.ir.walk import postorder
from tf2rank.lowering.recover import exact_step
from tf2rank.lowering.sums import count_of, uniform

_MASKING = -1e4  # models give masked scores this or less
_UNDERFLOW = 750  # exp of minus this is zero, even in doubles
_PADDING_COUNTS = "a list is empty or all masked, so that TensorFlow's result depends on the batch's longest list"


def _masked_padding(value: Computed) -> Computed | None:
    """The padding, if the model has pushed it far below all scores."""
    filler = filler_of(value)
    if value.dtype not in FLOATS or not isinstance(filler, Computed):
        return None
    terms = [filler.node, *postorder([filler.node], skip=lambda node: not _is_sum(node))]
    terms += [operand for term in terms if _is_sum(term) for operand in term.operands]
    ends = [_folded(term) for term in terms]
    return filler if any(end is not None and abs(end) >= -_MASKING for end in ends) else None


def _is_sum(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("+", "-")


def _folded(node: Node) -> float | None:
    return uniform(Computed(node, (), "float32"))


def _padded_with(value: Operand, number: float) -> Computed:
    tensor = as_computed(value)
    return replace(tensor, filler=Computed(Number(number), tensor.axes, tensor.dtype))


def _stays_below(filler: Computed, greatest: Operand, margin: float) -> Node:
    gap = as_computed(subtract(greatest, filler)).node
    return build.reduce(gap >= margin, "min", gap.type.names)


@lowers_on(Computed, "Softmax")
def masked_softmax(op: Op) -> Value | None:
    """The padding's share is zero in a row with a real score. That is checked if something comes to rest on it."""
    logits = op.inputs[0]
    if not isinstance(logits, Computed) or padded_axis(logits) != logits.rank - 1:
        return None
    if (filler := _masked_padding(logits)) is None:
        return None
    greatest = reduce(_padded_with(logits, float("-inf")), "max", [-1], keep_dims=True)
    powers = _padded_with(elementwise(lambda x: build.call("exp", x), subtract(logits, greatest)), 0)
    shares = as_computed(elementwise(lambda x, total: x / total, powers, reduce(powers, "sum", [-1], keep_dims=True)))
    holds, message = _stays_below(filler, greatest, _UNDERFLOW), f"node {op.path!r}: {_PADDING_COUNTS}"
    is_empty = build.call("==", count_of(logits.axes[-1], None), 0)
    op.require(build.call("max", holds, is_empty), _PADDING_COUNTS)
    return replace(shares, filler=Computed(Provided(Number(0), holds, message), shares.axes, shares.dtype))


@lowers_on(Computed, "Max")
def masked_maximum(op: Op) -> Value | None:
    value, axis = op.inputs[0], padded_axis(op.inputs[0])
    if not isinstance(value, Computed) or axis is None or not isinstance(op.inputs[1], Known):
        return None
    filler = _masked_padding(value)
    if filler is None or [axis_number(number, value.rank) for number in op.integers(1)] != [axis]:
        return None
    if uniform(filler) == float("-inf"):
        return None
    greatest = reduce(_padded_with(value, float("-inf")), "max", [axis], keep_dims=True)
    op.require(_stays_below(filler, greatest, 0), _PADDING_COUNTS)
    return greatest if op.attrs["keep_dims"] else take(greatest, axis, 0)


def item_at(op: Op, value: Computed, axis: int, position: int) -> Operand:
    """Each list's item at this position, or else its padding."""
    require_no_gaps(value.axes[axis])
    if not isinstance(filler_of(value), Computed) or value.node.type.mapped not in ((), (POSITION,)):
        raise CrossRow("reads the padding of a list")
    if axis == 1 and value.dtype not in FLOATS and exact_step(value.node, value.dtype) is not None:
        return take(to_fixed(op, value, position + 1, truncate=True), 1, position)
    return sliced_item(value, axis, position)


def _is_whole(selector: object) -> bool:
    return selector in (slice(None), slice(None, None, 1))


@lowers_on(Computed, "StridedSlice")
def one_position(op: Op) -> Value | None:
    value, axis = op.inputs[0], padded_axis(op.inputs[0])
    if not isinstance(value, Computed) or axis is None or any(isinstance(each, Failed) for each in op.inputs):
        return None
    chosen = list(selectors(op, value.rank))
    position = chosen.pop(axis) if axis < len(chosen) else None
    if not isinstance(position, int) or position < 0 or not all(map(_is_whole, chosen)):
        return None
    return item_at(op, value, axis, position)


@dataclass(frozen=True, eq=False)
class _Shortfall(Failed):
    """The paddings of tf.pad, or on the way there a number: by how much the longest list falls short of a length."""

    length: int = 0
    margins: tuple[object, ...] = ()


@dataclass(frozen=True, eq=False)
class _Lengthened(Failed):
    """Lists with so much more padding that they are at least this long."""

    lists: Computed | None = None
    length: int = 0


_HERE = object()


@lowers_on(Known, "Maximum")
def shortfall(op: Op) -> Value | None:
    numbers = [value.array.item() for value in op.inputs if isinstance(value, Known) and not value.rank]
    size = next((number for number in numbers if isinstance(number, sizes.Size)), None)
    if size is None or 0 not in numbers or size.factor != -1 or size.offset <= 0:
        return None
    if [(isinstance(symbol, Positions), power) for symbol, power in size.symbols] != [(True, 1)]:
        return None
    return _Shortfall(_reads_longest(op), (), size.offset, (_HERE,))


def _reads_longest(op: Op) -> Problem:
    return Problem(op.path, op.type, str(CrossRow("depends on the length of the batch's longest list")))


@lowers_on(_Shortfall, "Pack")
def packed_margins(op: Op) -> Value | None:
    first = next(value for value in op.inputs if isinstance(value, _Shortfall))
    margins: list[object] = []
    for value in op.inputs:
        if not isinstance(value, Known) and value is not first:
            return None
        margins += value.array.ravel().tolist() if isinstance(value, Known) else first.margins
    return None if op.attrs["axis"] else replace(first, margins=tuple(margins))


@lowers_on(Computed, "Pad", "PadV2")
def lengthened(op: Op) -> Value | None:
    value, given = op.inputs[:2]
    if not isinstance(value, Computed) or padded_axis(value) != 1 or not isinstance(given, Known | _Shortfall):
        return None
    margins = list(given.margins) if isinstance(given, _Shortfall) else op.lengths(1)
    added = margins.pop(3)
    length = given.length if isinstance(given, _Shortfall) and added is _HERE else added
    if any(margins) or not isinstance(length, int) or not pads_alike(op, value):
        return None
    return _Lengthened(_reads_longest(op), (), value, length) if length else value


def pads_alike(op: Op, value: Computed) -> bool:
    """Whether a Pad op adds what the lists are padded with already."""
    padding = as_computed(op[2] if op.type == "PadV2" else known(b"" if value.dtype == "string" else 0, value.dtype))
    filler = filler_of(value)
    steps = [exact_step(each.node, value.dtype) for each in (padding, filler) if isinstance(each, Computed)]
    cells = [None if step is None or step.op != "constant" else step.options["values"].tolist() for step in steps]
    return len(cells) == 2 and cells[0] is not None and cells[0] == cells[1]


@lowers_on(_Lengthened, "StridedSlice")
def cut_to_length(op: Op) -> Value | None:
    value = op.inputs[0]
    if not isinstance(value, _Lengthened) or value.lists is None:
        return None
    match list(selectors(op, value.lists.rank)):
        case [rows, slice(start=None | 0, stop=int(count), step=1), *rest] if all(map(_is_whole, [rows, *rest])):
            return to_fixed(op, value.lists, count, truncate=True) if 0 < count <= value.length else None
    return None
