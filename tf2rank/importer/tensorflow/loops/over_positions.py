"""A loop along a padded list, as a recurrent layer makes. If the padding changes nothing, any length of it will do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tf2rank.hir.axes import Positions
from tf2rank.hir.builders.elementwise import compare
from tf2rank.hir.nodes import POSITION_NUMBER
from tf2rank.hir.refusal import CrossRow, Problem, Refusal
from tf2rank.hir.sizes import Length, Size, add
from tf2rank.hir.values import INTEGERS, Computed, Failed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.list_pairs import require_equal_lengths
from tf2rank.importer.tensorflow.loops.batch_tests import Span, are_equal
from tf2rank.importer.tensorflow.loops.forms import Loop
from tf2rank.importer.tensorflow.ops.features.lengths import counts_same_list
from tf2rank.importer.tensorflow.ops.features.padded import item_at
from tf2rank.importer.tensorflow.ops.features.to_dense import padded_axis, padding_of
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, Outputs, lower, lowers_on
from tf2rank.importer.tensorflow.sparse import RowLengths
from tf2rank.ir import build
from tf2rank.ir.nodes import Number
from tf2rank.lowering.sums import count_of

_NO_FACT = Span(Number(0), 0, 0)


@dataclass(frozen=True, eq=False)
class _Place(Value):
    """The loop's counter, plus an offset. It has no value, so a body that computes with it is refused."""

    description = "a position in a padded list"

    offset: int = 0
    along: tuple["_Sequence", int | None] | None = None  # in a turn: a list that it reads, and where; None is padding


@dataclass(frozen=True, eq=False)
class _PlacesLeft(Value):
    description = "a test of the position in a padded list"

    length: Length


@dataclass(frozen=True, eq=False)
class _Sequence(Value):
    """A tensor list with an element for each position: those of `source`, or else what the loop writes."""

    description = "a tensor for each position of a padded list"

    source: Computed | None = None
    is_reversed: bool = False
    current: Operand | None = None  # the element at the loop's counter; after the loop, the last


@dataclass(frozen=True, eq=False)
class _Reversed(Failed):
    """Lists that start with their padding. Only a loop can use them."""

    source: Computed = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class _Written(Failed):
    """All that a loop has written, of which only the last element is the same for any batch."""

    last: Operand = field(kw_only=True)


def _is_longest(value: Value) -> bool:
    size = value.array.item() if isinstance(value, Known) and not value.rank else None
    return isinstance(size, Size) and [size] == [part.length for part, _ in size.symbols if isinstance(part, Positions)]


def _reads_padding(op: Op) -> Problem:
    return Problem(op.path, op.type, str(CrossRow("reads lists as they are padded to the batch's longest")))


@lowers_on(Computed, "ReverseV2")
def reverse(op: Op) -> Value | None:
    source = op.inputs[0]
    if not isinstance(source, Computed) or padded_axis(source) != 0 or op.integers(1) != [0]:
        return None
    return _Reversed(_reads_padding(op), source=source)


@lowers_on(_Reversed, "Shape")
def shape_of_reversed(op: Op) -> Outputs:
    return lower(op.with_inputs([op.special(0, _Reversed).source]))


@lowers_on(_Reversed, "StridedSlice")
def first_of_reversed(op: Op) -> Value | None:
    """A recurrent layer tries its cell on the first element, only to learn the shape of its output."""
    source = op.special(0, _Reversed).source
    first, *rest = selectors(op, source.rank)
    if first != 0 or not all(part in (slice(None), slice(None, None, 1)) for part in rest):
        return None
    padding = padding_of(source, 0)
    return replace(padding, node=padding.node + build.cast(POSITION_NUMBER, padding.cell))  # which no output may read


@lowers_on(Value, "TensorListFromTensor")
def unstack(op: Op) -> Value | None:
    source = op.inputs[0]
    if isinstance(source, _Reversed):
        return _Sequence(source.source, is_reversed=True)
    return _Sequence(source) if isinstance(source, Computed) and padded_axis(source) == 0 else None


@lowers_on(Known, "TensorListReserve")
def reserve(op: Op) -> Value | None:
    return _Sequence() if _is_longest(op.inputs[1]) else None


@lowers_on(_Place, "TensorListGetItem", "TensorListSetItem")
def at_place(op: Op) -> Value | None:
    match op.inputs:
        case [_Sequence() as sequence, _Place(0), element] if (sequence.source is None) == ("Set" in op.type):
            if sequence.source is not None:
                return sequence.current
            return replace(sequence, current=element) if isinstance(element, Known | Computed) else None
    return None


@lowers_on(_Sequence, "TensorListStack")
def stack(op: Op) -> Value | None:
    sequence = op.special(0, _Sequence)
    is_written = sequence.source is None and sequence.current is not None
    return _Written(_reads_padding(op), last=sequence.current) if is_written and sequence.current else None


@lowers_on(_Written, "StridedSlice")
def last_written(op: Op) -> Value | None:
    written = op.special(0, _Written)
    first, *rest = selectors(op, written.last.rank + 1)
    return written.last if first == -1 and all(part in (slice(None), slice(None, None, 1)) for part in rest) else None


@lowers_on(_Place, "AddV2", "Add", "Less")
def count_on(op: Op) -> Value | None:
    match op.type, op.inputs:
        case "Less", [_Place(0), limit] if _is_longest(limit):
            return _PlacesLeft(op.lengths(1)[0])
        case "AddV2" | "Add", [_Place(offset), Known(rank=0, has_sizes=False)]:
            return _Place(offset + op.integer(1))
    return None


@dataclass(frozen=True, eq=False)
class _LastOfPadding(Failed):
    """Where the padding ends in lists that were reversed."""

    lengths: Computed = field(kw_only=True)


@lowers_on(RowLengths, "Sub")
def last_of_padding(op: Op) -> Value | None:
    match op.inputs:
        case [Known(rank=0, has_sizes=True) as last, RowLengths() as lengths]:
            if _is_longest(known(add(last.array.item(), 1), last.dtype)):
                return _LastOfPadding(_reads_padding(op), lengths=lengths)
    return None


@lowers_on(_Place, "Greater", "Less")
def is_at_item(op: Op) -> Value | None:
    """A mask made from the lists' lengths."""
    match op.type, op.inputs:
        case "Greater", [RowLengths() as own, _Place(0, (_Sequence(is_reversed=False) as sequence, position))]:
            lengths: Computed = own
        case "Less", [_LastOfPadding(lengths=lengths), _Place(0, (_Sequence(is_reversed=True) as sequence, position))]:
            pass
        case _:
            return None
    listed = None if sequence.source is None else sequence.source.axes[0][0]
    if not isinstance(listed, Positions) or not counts_same_list(lengths.node, listed):
        return None
    if position is None:
        return Computed(Number(0), lengths.axes, "bool")
    return compare(">", lengths, known(position, lengths.dtype))


@lowers_on(_PlacesLeft, "LogicalAnd")
def both_tests(op: Op) -> Value | None:
    match op.inputs:
        case [_PlacesLeft(first), _PlacesLeft(second)] if first == second:
            return op.inputs[0]
    return None


def over_positions(op: Op, loop: Loop, start: Sequence[Value]) -> Work[list[Value] | None]:
    """The variables' final values; None if it is no such loop."""
    values = []
    for waiting in start:
        value = yield waiting
        is_zero = isinstance(value, Known) and value.dtype in INTEGERS and not value.rank and value.array.item() == 0
        values.append(_Place() if is_zero else value)
    condition = yield loop.condition("position", values, Number(0)).results[0]
    sequences = [value for value in values if isinstance(value, _Sequence) and value.source is not None]
    if not isinstance(condition, _PlacesLeft) or not sequences:
        return None
    if len({sequence.is_reversed for sequence in sequences}) > 1:
        raise CrossRow("pairs the start of a padded list with the end of another")
    if any(sequence.source and sequence.source.shape[0] != condition.length for sequence in sequences):
        raise CrossRow("steps through lists that are padded to different lengths")
    sources = [sequence.source for sequence in sequences if sequence.source is not None]
    require_equal_lengths(op.with_inputs([known(condition.length, "int32"), *sources]))
    cap = op.frame.context.max_list_length
    counts = [count_of(source.axes[0], None) for source in sources]
    for count in counts:
        op.require(count <= cap, f"a list that it steps through has over {cap} items; raise --max-list-length")

    # The padding comes before or after the items. Run it at both ends, and see that it changes nothing at either.
    positions = list(range(cap))[:: -1 if sequences[0].is_reversed else 1]
    schedule: list[int | None] = [None, None, *positions, None]
    initial = values
    for turn, position in enumerate(schedule):
        place = _Place(0, (sequences[0], position))
        before = [place if isinstance(value, _Place) else _at(op, value, position) for value in values]
        run = loop.body(str(turn), before, op.guard if position is not None else Number(0))
        op.frame.context.effects.extend(run.effects)
        values = []
        for given, waiting in zip(before, run.results, strict=True):
            value = _carried(given, (yield waiting))
            is_first_write = turn == 0 and not isinstance(given, Known | Computed)
            if position is None and not is_first_write and not _is_unchanged(given, value):
                value = value if isinstance(value, Failed) else Failed(_changes_in_padding(op))
            values.append(value)
        op.frame.context.turns += 1
    ends = zip(initial, values, strict=True)
    return [Failed(_reads_padding(op)) if isinstance(first, _Place) else last for first, last in ends]


def _at(op: Op, value: Value, position: int | None) -> Value:
    if not isinstance(value, _Sequence) or value.source is None:
        return value
    element = padding_of(value.source, 0) if position is None else item_at(op, value.source, 0, position)
    return replace(value, current=element)


def _carried(given: Value, result: Value) -> Value:
    if not isinstance(given, _Place):
        return result
    if not isinstance(result, _Place) or result.offset != 1:
        raise Refusal("it counts something besides the positions of a padded list. Give the list a fixed length.")
    return given


def _is_unchanged(before: Value, after: Value) -> bool:
    if isinstance(before, _Sequence) and isinstance(after, _Sequence) and before.current and after.current:
        before, after = before.current, after.current
    return are_equal(before, after, _NO_FACT)


def _changes_in_padding(op: Op) -> Problem:
    reason = (
        "it steps through the padding of lists too, so one row's score depends on the batch's longest list. "
        "Mask the padding, or give the list a fixed length."
    )
    return Problem(op.path, op.type, reason)
