"""HIR nodes as Vespa's tensor algebra, with fields where the encoder takes over."""

from collections.abc import Hashable

from tf2rank.encoding.interface import POSITION, Step
from tf2rank.encoding.steps import steps_below
from tf2rank.encoding.steps.kinds import KINDS
from tf2rank.hir import scalars
from tf2rank.hir.axes import Filter, Loop, address_of, folded, sequence_of
from tf2rank.hir.dtypes import cell_of
from tf2rank.hir.folds import length
from tf2rank.hir.intervals import before_wrapping, interval
from tf2rank.hir.monoids import COUNTING
from tf2rank.hir.nodes import (
    AMBIGUOUS,
    Ambiguous,
    Apply,
    Count,
    CrossedBits,
    Feature,
    Fold,
    History,
    Item,
    Literal,
    Lookup,
    Monoid,
    Pick,
    Provided,
    Single,
    Sorted,
    Stack,
    Table,
    Typed,
    Unwrapped,
    Var,
    loop_names,
)
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.rewriting import looked_up, simplify, tidied
from tf2rank.hir.sizes import linear, node_of
from tf2rank.hir.wrapping import unwrapped_limits
from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Generate, Index, Node, Number, Reduce, Side, Slice, originating_in
from tf2rank.ir.program import Limit
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import postorder
from tf2rank.lowering import cross_hash, labels, operations
from tf2rank.lowering.causes import DEPENDS_ON_LIST, Unlowerable
from tf2rank.lowering.encoded import Encoded, listed, side_of
from tf2rank.lowering.encoder import Encoder
from tf2rank.lowering.fields import Fields
from tf2rank.lowering.loops import Folding
from tf2rank.lowering.pooled_ids import with_one_bag
from tf2rank.lowering.positions import Place, place_of
from tf2rank.lowering.rows import MOST_SLICES, one_hot, rows_at, stacked
from tf2rank.lowering.spreading import (
    Binding,
    Bindings,
    indexed,
    key_of,
    needed_by,
    operands_of,
    spread,
    unshadowed,
    with_binding,
)
from tf2rank.lowering.work import Task, run

ROW = "at"  # sorts before d0, so that a row's cells lie together
_OTHER = "other"

# These turn a 64-bit id into something small, for which its lowest bits matter.
_NEED_ALL_BITS = frozenset({*scalars.DIVISIONS, "bitwise_and", "right_shift"})
_HASHES = frozenset({"hash_fast", "hash_strong", "hash_legacy", "cross", "cross_salted", "floor_mod"})


class Lowering:
    def __init__(self, max_list_length: int) -> None:
        self.fields, self.max_list_length = Fields(), max_list_length
        self.checks: dict[str, Node] = {}
        self.limits: dict[str, Limit] = {}
        self.encoder = Encoder()
        self._with_program = self.encoder.with_program(self.lower)
        self.first_row_features = self.encoder.first_row_features
        self.roots: list[Node] = []
        self._done: dict[Hashable, Node] = {}
        self._padding_differs: list[Node] | None = None  # while the other meaning of each `Ambiguous` is lowered

    def lowered(self, root: Node) -> Node:
        self.roots.append(root)
        return run(self.lower(root, {}))

    def exactly(self, root: Node, dtype: str) -> Encoded | None:
        """An output that doubles cannot hold, from the features or from numbers that Vespa computes."""
        found = run(self.encoder.value(root, dtype, {}))
        if found and dtype != "string" and any(step.op == "fold" for step in steps_below([found.step])):
            return None  # arithmetic is for Vespa, which needs the result
        if found is None and (dtype == "string" or _reads_literals(root)):
            found = run(self._with_program.value(root, dtype, {}))
        if found is None and dtype == "string":
            raise Refusal(_STRINGS_MOVED)
        return found

    def check(self, message: str, holds: Node, limit: Limit | None = None) -> None:
        """All cells must be true."""
        if holds.type.mapped:
            holds = build.call("==", Reduce(1 - holds, "sum"), 0)
        holds = build.reduce(holds, "min", holds.type.names)
        self.checks[message] = self.checks[message] * holds if message in self.checks else holds
        self.limits.update({message: limit} if limit else {})

    def require_same_with_padding(self, root: Node, name: str) -> None:
        """Has Python raise for the odd row, such as one whose items are all masked, that the padding does change."""
        first, self._padding_differs = self.lowered(root), []
        try:
            second, differs = self.lowered(root), build.balanced([Number(0), *self._padding_differs], Node.__add__)
        finally:
            self._padding_differs = None

        def are_close(a: Node, b: Node) -> Node:
            is_near = build.call("fabs", a - b) < build.call("min", build.call("fabs", a), build.call("fabs", b)) * 1e-5
            # Where padding would give NaN, as in an empty list divided by its own sum, the row alone counts.
            return build.call("||", build.call("||", build.call("==", a, b), is_near), build.call("isNan", b))

        same = build.cellwise(are_close, first, second)
        message = (
            f"the padding of a list counts in this row, as it does in an empty or wholly masked one, so the model's "
            f"{name!r} depends on the batch's longest list"
        )
        self.check(
            message,
            build.call("||", build.call("==", differs, 0), build.reduce(same, "min", same.type.names)),
            Limit.BATCH,
        )

    def lower(self, node: Node, bindings: Bindings) -> Task[Node] | Node:
        """The result has a dimension for each loop that the node depends on."""
        if not node.free:
            return node
        key = key_of(node, bindings)
        if self._padding_differs is not None and AMBIGUOUS in node.free:
            key = key, AMBIGUOUS
        return self._done.get(key) or self._lower(node, bindings and needed_by(node, bindings), key)

    def _lower(self, node: Node, bindings: Bindings, key: Hashable) -> Task[Node]:
        if isinstance(node, Typed):
            result = yield from _marked(self._typed(node, bindings), node.origin)
            if result.type is not node.type:
                with originating_in(node.origin):
                    result = build.cast(build.broadcast(result, node.type.indexed, node.type.cell), node.type.cell)
        else:
            operands = []
            for operand in operands_of(node):
                operands.append((yield self.lower(operand, bindings)) if operand.free else operand)
            try:
                with originating_in(node.origin):
                    result = spread(node, operands)
            except Refusal as refusal:
                raise Unlowerable([Problem(node.origin, "", str(refusal))]) from None
        self._done[key] = result
        return result

    def _typed(self, node: Typed, bindings: Bindings) -> Task[Node]:
        match node := unshadowed(node, bindings):
            case Var() if (binding := bindings[node.name]).size:
                return build.positions(binding.dim, binding.size, "double")
            case Literal() if node.dtype != "string":
                return build.constant(node.array, node.type.names, "double")
            case Count((Feature(step=step),)) if step.op not in KINDS:
                raise Refusal(DEPENDS_ON_LIST)
            case Count((sequence,)) if not bindings and (items := (yield from self._items(sequence))):
                return self.fields.present(items, sequence.side, counted=True)
            case Apply() | Lookup() | Item() if (place := place_of(node)) and (
                yield from self._is_sliced(place, bindings)
            ):
                return (yield from self._sliced(node, place, bindings))
            case Apply():
                return (yield from self._applied(node, bindings))
            case Lookup((Apply("select", (test, id_, Number() as fill)),)) if _is_single_item(id_):
                rows = [looked_up(node, [each]) for each in (id_, fill)]  # so that all positions share one field
                chosen: Node = yield self.lower(scalars.select(test, rows[0], rows[1], node.dtype), bindings)
                return chosen
            case Lookup((ids,), table):
                return (yield from self.rows(ids, (yield from self.encoded(ids, "int64", bindings)), table, bindings))
            case Item((Fold() | Sorted() as sequence, position)) if not (
                yield from self.encoded(node, node.dtype, bindings)
            ):
                item: Node = yield self.lower(_without_sequence(sequence, position), bindings)
                return item
            case Pick((tensor, positions), dim):
                return (yield from self._picked(tensor, dim, positions, bindings))
            case Stack(dim, var, (count, body)):
                binding = indexed(var, count, node.type.indexed[dim], bindings)
                return build.rename((yield self.lower(body, with_binding(bindings, binding))), {binding.dim: dim})
            case CrossedBits():
                bits = []
                for operand in node.operands:
                    bits.append((yield self.lower(operand, bindings)))
                return cross_hash.bucket(bits[0], bits[1:], node.buckets)
            case Fold():
                return (yield from Folding(self, with_one_bag(node, self.roots), bindings).lowered())
            case History((position, _, *states)):
                all_states = build.concat(
                    [build.broadcast(each, node.type.indexed, node.type.cell) for each in states], ROW, node.type.cell
                )
                return (
                    yield from self._picked(
                        all_states, ROW, scalars.integer("minimum", position, len(states) - 1), bindings
                    )
                )
            case Unwrapped():
                return (yield from self._unwrapped(node, bindings))
            case Provided((value, holds)):
                self.check(node.message, (yield self.lower(holds, bindings)), node.limit)
                provided: Node = yield self.lower(value, bindings)
                return provided
            case Ambiguous((first, second)):
                usual: Node = yield self.lower(first, bindings)
                if self._padding_differs is None:
                    return usual
                other: Node = yield self.lower(second, bindings)
                self._padding_differs.append(Reduce(build.call("!=", usual, other), "sum"))
                return other
        return (yield from self._from_encoder(node, bindings))

    def _items(self, sequence: Node) -> Task[Step | None]:
        """The list, if the encoder of one side can make it."""
        for encoder in (self.encoder, self._with_program) if not isinstance(sequence, Fold) else (self.encoder,):
            if sequence.side != Side.BOTH and (
                found := (yield from encoder.is_possible(encoder.sequence(sequence, {})))
            ):
                return found.step  # type: ignore[no-any-return]
        return None

    def encoded(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded | None]:
        """If the encoder of one side can compute it from the features alone."""
        if node.side == Side.BOTH:
            return None
        found: Encoded | None = yield self.encoder.value(node, dtype, bindings)
        if found is not None and found.domain:
            found = listed(found, self.list_of(node, bindings).carrier)
        return found if found and side_of(node, found) != Side.BOTH else None

    def list_of(self, node: Node, bindings: Bindings) -> Binding:
        """The mapped dimension of a value that the encoder has made a list of."""
        return next(binding for name, binding in bindings.items() if binding.domain and name in node.free)

    def _along(self, tensor: Node, node: Node, value: Encoded, bindings: Bindings) -> Node:
        return build.rename(tensor, {POSITION: self.list_of(node, bindings).dim}) if value.domain else tensor

    def _from_encoder(self, node: Typed, bindings: Bindings) -> Task[Node]:
        value = yield self.encoder.value(node, node.dtype, bindings)
        value = value or (yield self._with_program.value(node, node.dtype, bindings, by_program=False))
        if value is None or node.dtype == "string":
            raise Refusal(_STRINGS_MOVED)
        if value.step.op == "constant":
            return build.constant(
                value.step.options["values"].reshape(tuple(value.dims.values())), list(value.dims), node.type.cell
            )
        value = listed(value, self.list_of(node, bindings).carrier) if value.domain else value
        side = side_of(node, value)
        found = labels.looked_up(self.fields, value, side, None, node.type.cell) if isinstance(node, Apply) else None
        return self._along(found or self.fields.numbers(value.step, value.dims, side), node, value, bindings)

    def _applied(self, node: Apply, bindings: Bindings) -> Task[Node]:
        value = yield from self.encoded(node, node.dtype, bindings)
        if (
            value is None
            and node.op in ("equal", "not_equal")
            and all(map(_exceeds_doubles, node.operands, node.dtypes))
        ):
            sides = []
            for operand, dtype in zip(node.operands, node.dtypes, strict=True):
                if (found := (yield from self._label(operand, dtype, bindings))) is not None:
                    sides.append(
                        (found, side_of(operand, found), self.list_of(operand, bindings).dim if found.domain else "")
                    )
            if len(sides) == 2 and (node.side == Side.BOTH or all(dim for _, _, dim in sides)):
                same = labels.same_label(self.fields, *sides)
                return same if node.op == "equal" else 1 - same
        if value and (cells := labels.looked_up(self.fields, value, side_of(node, value), None, node.type.cell)):
            return self._along(cells, node, value, bindings)
        if not operations.has_formula(node) or (value is not None and _is_for_encoder(node, value.step)):
            return (yield from self._from_encoder(node, bindings))
        operands = []
        for operand, dtype in zip(node.operands, node.dtypes, strict=True):
            operands.append(build.cast((yield self.lower(operand, bindings)), cell_of(dtype)))
        return operations.in_doubles(node, operands)

    def _label(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded | None]:
        found = yield from self.encoded(node, dtype, bindings)
        is_worth_computing = found is None and dtype == "string" and not loop_names(node)
        return (yield self._with_program.value(node, dtype, bindings)) if is_worth_computing else found

    def rows(self, ids: Node, value: Encoded | None, table: Table, bindings: Bindings) -> Task[Node]:
        """The table's row for each id. `value` is how the encoder computes the ids, if it can."""
        if value and (found := labels.looked_up(self.fields, value, side_of(ids, value), table, table.cell)):
            return self._along(found, ids, value, bindings)
        numbers = yield self.lower(ids, bindings)
        if table.cells is not None:
            with originating_in(table.origin or "table"):
                cells = build.constant(table.cells, [ROW, *table.dims], table.cell)
            return rows_at(cells, ROW, numbers)
        if not table.dims:
            return build.cast(build.call("==", numbers, 0), table.cell)
        ((name, depth),) = table.dims.items()
        return build.cast(one_hot(numbers, name, depth), table.cell)

    def _picked(self, tensor: Node, dim: str, positions: Node, bindings: Bindings) -> Task[Node]:
        cells: Node = yield self.lower(tensor, bindings)
        binding = bindings[positions.name] if isinstance(positions, Var) else None
        if binding and binding.size == cells.type.indexed[dim] and binding.dim not in cells.type.names:
            return build.rename(cells, {dim: binding.dim})
        return rows_at(cells, dim, (yield self.lower(positions, bindings)))

    def _is_sliced(self, place: Place, bindings: Bindings) -> Task[bool]:
        """Whether Vespa takes the whole list, and picks from it: at constant positions, and at those it computes."""
        sequence, position = place.sequence, place.position
        if loop_names(sequence) or self.encoder.is_own_position(sequence, position, bindings):
            return False
        value = yield from self.encoded(position, "int64", bindings)
        is_for_encoder = value and value.step.op != "constant" and side_of(position, value) | sequence.side != Side.BOTH
        return not is_for_encoder and (yield from self._items(sequence)) is not None

    def _sliced(self, node: Typed, place: Place, bindings: Bindings) -> Task[Node]:
        var, encoder = Var(), self.encoder
        inner = yield from encoder.is_possible(encoder.over_sequence(var, place.sequence, {}))
        if inner is None:
            raise Refusal(_STRINGS_MOVED)
        inner = {var.name: inner[var.name]._replace(dim=POSITION)}
        items: Node = yield self.lower(place.at(node, var), inner)
        positions, cell = tidied((yield self.lower(place.position, bindings))), node.type.cell
        if positions.type.is_scalar:
            return Slice(items, {POSITION: str(int(positions.value)) if isinstance(positions, Number) else positions})
        if isinstance(positions, Constant) and positions.type.block_size <= MOST_SLICES:
            slices: list[Node] = [Slice(items, {POSITION: str(int(place))}) for place in positions.tensor.cells.flat]
            return stacked(slices, positions.type.indexed, cell)
        if not positions.type.mapped:
            dims = positions.type.indexed | items.type.indexed
            at: dict[str, Node] = {name: Index(name, size) for name, size in dims.items()}
            position = Slice(positions, {name: at[name] for name in positions.type.names})
            return Generate(
                tensor_type(cell, dims), Slice(items, {n: at[n] for n in items.type.indexed} | {POSITION: position})
            )
        items, own = (build.rename(each, {POSITION: _OTHER}) for each in (items, (yield self.lower(var, inner))))
        chosen = build.select(build.cast(build.call("==", own, positions), cell), items, Number(0))
        return Folding.filled_up(Reduce(chosen, "sum", [_OTHER]), build.cellwise(lambda _: Number(1), positions), 0)

    def _unwrapped(self, node: Unwrapped, bindings: Bindings) -> Task[Node]:
        value, matters = node.operands
        result: Node = yield self.lower(value, bindings)
        encoded = (yield from self.encoded(value, node.dtype, bindings)) if isinstance(value, Apply) else None
        if isinstance(value, Apply) and encoded and _is_for_encoder(value, encoded.step):
            return result
        lowest, highest = unwrapped_limits(node.dtype)
        if not before_wrapping(value).is_within(lowest, highest):
            fits = (result >= lowest) * (result <= highest)
            guard = yield self.lower(matters, bindings)
            self.check(
                node.message, fits if scalars.is_true(guard) else build.call("||", fits, 1 - guard), Limit.INEXACT
            )
        return result


_STRINGS_MOVED = (
    "it works on strings that were chosen, item by item, by values computed in the model, which neither Vespa nor the "
    "encoder can do. Look the strings up first, and choose among their ids."
)


def _marked(task: Task[Node], origin: str) -> Task[Node]:
    """Marks what the task builds, and what it refuses, as coming from this node."""
    answer = None
    while True:
        try:
            with originating_in(origin):
                needed = task.send(answer)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        except Refusal as refusal:
            raise Unlowerable([Problem(origin, "", str(refusal))]) from None
        answer = yield needed


def _is_single_item(node: Node) -> bool:
    """Whether it reads a list at one position, as each step of a recurrent layer does."""
    place = place_of(node)
    return place is not None and isinstance(place.position, Number) and not loop_names(node)


def _exceeds_doubles(node: Node, dtype: str) -> bool:
    return dtype == "string" or (dtype.endswith("int64") and not interval(node).fits_doubles)


def _reads_literals(root: Node) -> bool:
    nodes = postorder([root], skip=lambda node: isinstance(node, Reduce | Fold))
    return any(
        isinstance(node, Literal) or (isinstance(node, Apply) and not operations.has_formula(node)) for node in nodes
    )


def _is_for_encoder(node: Apply, step: Step) -> bool:
    """Of an operation that both can do."""
    large = sum(map(_exceeds_doubles, node.operands, node.dtypes))
    if node.op in _NEED_ALL_BITS:
        return large > 0
    if node.op == "select" or (node.op == "cast" and large):
        # What needs a field of its own anyway, as a padded list does, may as well be fed finished.
        is_padded = step.op == "to_fixed" or any(operand.op == "gather" for operand in step.operands[1:])
        is_padded = is_padded and not any(map(_is_single_item, node.operands[1:]))
        return is_padded or any(map(_needs_a_field, steps_below([step])))
    return node.dtype == "bool" and large == 2


def _needs_a_field(step: Step) -> bool:
    return step.op in _HASHES or (step.op == "lookup" and step.width > MOST_SLICES)


def _without_sequence(sequence: Typed, position: Node) -> Node:
    """An item of a sequence that only Vespa can make, by way of the turns of its loops."""
    dtype = sequence.dtype
    if isinstance(sequence, Sorted):
        own, other, (items, keys) = Var(), Var(), sequence.operands
        pair, dtypes = [Item(keys, other), Item(keys, own)], [getattr(keys, "dtype", dtype)] * 2
        if "string" in dtypes:
            raise Refusal(
                "it needs strings in their order, which Vespa cannot tell. Look them up first, and use their ids."
            )
        is_tie_won = scalars.all_of(scalars.apply("equal", pair, dtypes, "bool"), scalars.integer("less", other, own))
        is_lower = scalars.any_of(scalars.apply("less", pair, dtypes, "bool"), is_tie_won)
        rank = Fold(COUNTING, other, length(items), scalars.cast(is_lower, "bool", "int64"))
        chosen = (Loop(own, length(items)), Filter(scalars.integer("equal", rank, position)))
        return folded(Monoid("sum", dtype), chosen, Item(items, own))
    assert isinstance(sequence, Fold)
    (count, inner), loops = sequence.operands, []
    if isinstance(count, Number) and isinstance(inner, Fold) and count.value <= MOST_SLICES // 16:
        turns = [simplify(inner, None, {sequence.var: Number(turn)}) for turn in range(int(count.value))]
        starts = [sum((linear(length(each)) for each in turns[:number]), 0) for number in range(len(turns) + 1)]
        result: Node = Number(0)
        for turn, start, end in reversed(list(zip(turns, starts, starts[1:], strict=False))):
            item = Item(turn, node_of(linear(position) - start))
            result = scalars.select(scalars.integer("less", position, node_of(end)), item, result, dtype)
        return simplify(result)
    while isinstance(sequence, Fold):
        loops.append(Loop(sequence.var, sequence.operands[0]))
        sequence = sequence.operands[1]  # type: ignore[assignment]
    assert isinstance(sequence, Single)
    parts, value = [*loops, Filter(sequence.operands[0])], sequence.operands[1]
    if isinstance(value, Var):
        return folded(COUNTING, [*parts, Filter(scalars.integer("equal", address_of(parts), position))], value)
    return simplify(value, None, {loop.var: Item(sequence_of(parts, loop.var, "int64"), position) for loop in loops})
