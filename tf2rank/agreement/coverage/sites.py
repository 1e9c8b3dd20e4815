"""Finding the sites of a model: its branches, thresholds, tree leaves, vocabularies, tables and lists."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tf2rank.agreement.coverage.goals import BRANCHES, LEAVES, LISTS, TABLE_ROWS, THRESHOLDS, WORDS, Site, is_fork
from tf2rank.agreement.coverage.probes import ABOVE, BELOW, FALSE, MISSING, TRUE, Keys, Padding, Threshold, Truth
from tf2rank.agreement.mentions import Mentions, is_usual_limit
from tf2rank.agreement.trial import Source, Trial
from tf2rank.encoding.interface import KEY, Form, Interface, Step
from tf2rank.encoding.labels import MARKER
from tf2rank.encoding.steps import make, steps_below
from tf2rank.evaluator import fold
from tf2rank.hir.integer_ops import COMPARISONS, ORDERINGS
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import postorder
from tf2rank.passes.exactness import exact_operands

# Whether a value that equals the limit goes with those above it, when the limit is the second operand.
_LIMIT_IS_ABOVE = {"<": True, ">=": True, "<=": False, ">": False, "min": True, "max": True}
_CORRECTLY_ROUNDED = ir.OPERATORS | {"neg", "!", "ceil", "floor", "fabs", "isNan", "relu", "min", "max", "sqrt"}
_SPLITTING = ("split", "split_any", "split_characters", "code_points")

_MOST_LIMITS = 256  # of a comparison that has one for each cell
_MOST_CELLS = 1 << 16  # of a value that is watched
_MOST_CATEGORIES = 1 << 16  # pairs of a set in a tree and a category
_SERIES_LIMIT = 1e-3  # below it, a continuous lambda only switches to a series


def find_sites(trial: Trial, mentions: Mentions) -> list[Site]:
    finder = _Finder(trial, mentions)
    return [*finder.in_program(), *finder.in_steps(), *finder.in_lists()]


def tables_of_labels(
    order: Sequence[ir.Node], interface: Interface
) -> Iterator[tuple[Step, ir.Node, list[Any], Array | None]]:
    """Each table of labels that a field is matched with: the field's step, the table, its keys and its entries."""
    steps = {f.name: f.step for f in interface.fields if f.form not in (Form.DENSE, Form.LIST)}
    behind: dict[ir.Node, list[Step]] = {}
    for node in order:
        own = [steps[node.name]] if isinstance(node, ir.Input) and node.name in steps else []
        own = list(dict.fromkeys(own + [step for operand in node.operands for step in behind.get(operand, ())]))
        if own and KEY in node.type.mapped:
            behind[node] = own
        tables: list[tuple[ir.Node, Sequence[str], Array | None]] = []
        if own and isinstance(node, ir.Slice) and isinstance(label := node.address.get(KEY), str):
            tables.append((node, [label], None))
        for table in (fold(o) for o in node.operands if own and o.side == ir.Side.CONSTANT and KEY in o.type.mapped):
            if isinstance(table, ir.Constant):
                tables.append((table, table.tensor.labels[table.type.mapped.index(KEY)], table.tensor.cells))
        for step in own:
            yield from ((step, table, _as_values(labels, step), cells) for table, labels, cells in tables)


def _as_values(labels: Sequence[str], step: Step) -> list[Any]:
    """A label that no value of the step has stays as it is."""
    values: list[Any] = list(labels)
    for place, label in enumerate(labels):
        with suppress(ValueError):
            if step.dtype != "string":
                values[place] = int(label)
            else:
                values[place] = bytes.fromhex(label[len(MARKER) :]) if label.startswith(MARKER) else label.encode()
    return values


class _Finder:
    def __init__(self, trial: Trial, mentions: Mentions) -> None:
        self._trial, self._mentions = trial, mentions
        self._always = _outside_branches(trial.output_nodes)
        self._inexact: set[ir.Node] = set()
        self._indexes: dict[ir.Node, dict[str, int]] = {}  # the size of each free index
        self._shared: dict[Hashable, Any] = {}
        self._numeric = {f.name for f in trial.interface.features if f.dtype not in ("string", "bool")}
        self._categories: dict[ir.Node, set[float]] = defaultdict(set)
        for node in trial.order:
            self._note(node)

    def in_program(self) -> Iterator[Site]:
        order = [node for node in self._trial.order if node.side != ir.Side.CONSTANT]
        forks = [node for node in order if is_fork(node)]
        # Java cannot read a negative position, so one is replaced in a branch that only refused rows take.
        positions = {position for node in order if isinstance(node, ir.Slice) for position in node.operands[1:]}
        guards = {node for node in positions if isinstance(node, ir.If) and _is_position_guard(node)}
        covered = {without_negation(node.operands[0]) for node in (*forks, *guards)}
        sets = sum(isinstance(node, ir.Member) for node in order)
        for node in order:
            if isinstance(node, ir.Map):
                yield from self._in_lambda(node)
            elif _is_test(node) and node not in covered:
                yield from self._in_test(node, self._closed(node), node, list(map(self._closed, node.operands)))
            elif is_fork(node) and node not in guards:
                yield from self._in_fork(node, sets)
        yield from self._in_slices([node for node in order if isinstance(node, ir.Slice)])
        seen = set()
        for step, table, keys, entries in tables_of_labels(self._trial.order, self._trial.interface):
            is_new = (step, tuple(keys)) not in seen
            seen.add((step, tuple(keys)))
            kind = WORDS if step.dtype == "string" or step.op == "feature" else TABLE_ROWS
            yield Site(kind if is_new else None, Keys([step], keys, entries), range(len(keys)), table)

    def in_steps(self) -> Iterator[Site]:
        for step in self._steps():
            operands = [operand for operand in step.operands if operand.op != "constant"]
            constants = [operand.options["values"] for operand in step.operands if operand.op == "constant"]
            if step.op == "lookup":
                keys = step.options["keys"].tolist()
                yield Site(WORDS, Keys([step.operands[0]], keys, step.options["values"]), range(len(keys)))
            elif step.op == "element":
                rows = range(len(step.options["values"]))
                yield Site(TABLE_ROWS, Keys([step.operands[0]], rows, step.options["values"]), rows)
            elif step.op in ("select", "keep"):
                yield Site(BRANCHES, Truth(step.operands[step.op == "keep"]), (FALSE, TRUE))
            elif step.op == "bucketize":
                for edge in np.asarray(step.options["boundaries"], np.float32).tolist():
                    yield from self._thresholds(None, step.operands[0], edge, True)
            elif step.op in ("equal", "not_equal") and operands and constants:
                yield Site(None, Keys([operands[0]], constants[0].tolist()), range(len(constants[0])))
            elif step.op in ORDERINGS and operands and constants:
                is_above = _LIMIT_IS_ABOVE[COMPARISONS[step.op]] == (operands[0] is step.operands[0])
                for limit in np.unique(constants[0].astype(np.float64)).tolist()[:_MOST_LIMITS]:
                    yield from self._thresholds(None, operands[0], limit, is_above)

    def in_lists(self) -> Iterator[Site]:
        capped, seen = self._trial.capped_features(), set()
        for step in self._steps():
            features = self._trial.features_behind(step)
            if step.op == "feature" and features in seen:
                continue
            if step.op == "feature" and (step.is_list or (step.width > 1 and "float" not in step.dtype)):
                seen.add(features)
                yield Site(LISTS, Padding(step), (TRUE,))
            if step.is_list and step.op in ("feature", *_SPLITTING):
                longest = self._trial.max_list_length if features & capped else self._mentions.longest_list + 1
                length = make("minimum", make("count", step), make("constant", values=np.array([longest])))
                yield Site(LISTS, Keys([length], [0, longest]), range(2))

    def _steps(self) -> list[Step]:
        interface = self._trial.interface
        return steps_below([*(field.step for field in interface.fields), *(o.step for o in interface.outputs)])

    def _note(self, node: ir.Node) -> None:
        if any(operand in self._inexact for operand in node.operands) or _rounds_freely(node):
            self._inexact.add(node)
        if node.free:
            own = {node.name: node.size} if isinstance(node, ir.Index) else {}
            sizes = own | {name: size for o in node.operands for name, size in self._indexes.get(o, {}).items()}
            self._indexes[node] = {name: sizes[name] for name in node.free}
        if isinstance(node, ir.Member):
            self._categories[node.operands[0]].update(node.values)

    def _site(self, kind: str | None, probe: Any, events: Sequence[int], node: ir.Node | None) -> Site:
        return Site(kind, probe, events, node, is_guarded=node is not None and node not in self._always)

    def _in_fork(self, fork: ir.Node, sets: int) -> Iterator[Site]:
        test = without_negation(fork.operands[0])
        if test.side == ir.Side.CONSTANT or not _is_usual(test):
            return
        truth = self._shared.setdefault(fork.operands[0], Truth(fork.operands[0]))
        for event, branch in zip((TRUE, FALSE), fork.operands[1:], strict=True):
            is_leaf = self._mentions.has_trees and isinstance(branch, ir.Number) and _is_test(test)
            kind = LEAVES if is_leaf else BRANCHES
            yield self._site(None if getattr(test, "function", "") == "isNan" else kind, truth, (event,), fork)
        if isinstance(test, ir.Member):
            value = test.operands[0]
            probe = self._shared.setdefault((value, "in"), Keys([value], sorted(self._categories[value])))
            yield self._site(
                None, probe, range(0, len(probe.keys), len(probe.keys) * sets // _MOST_CATEGORIES + 1), fork
            )
        elif _is_test(test):
            yield from self._in_test(test, None, fork, test.operands)

    def _in_test(
        self, test: ir.Node, truth: ir.Node | None, at: ir.Node, operands: Sequence[ir.Node | None]
    ) -> Iterator[Site]:
        """`truth` and `operands` are what can be watched of the test and of its operands."""
        function = getattr(test, "function", "==")
        if not _is_usual(test):
            return
        if truth is not None and function not in ("min", "max"):
            yield self._site(BRANCHES, Truth(truth), (FALSE, TRUE), at)
        if isinstance(test, ir.Member):
            operands = [operands[0], build.constant(np.array(test.values), ["d0"], "double")]
        left, right = (None if operand is None else fold(operand) for operand in operands)
        if left is None or right is None:
            return
        value, limit = (right, left) if left.side == ir.Side.CONSTANT else (left, right)
        cells = limit.tensor.cells if isinstance(limit, ir.Constant) else np.array(getattr(limit, "value", np.nan))
        if function not in _LIMIT_IS_ABOVE:
            if limit.side == ir.Side.CONSTANT:
                keys = np.unique(cells).tolist()
                yield self._site(TABLE_ROWS if len(keys) > 1 else None, Keys([value], keys), range(len(keys)), at)
            return
        is_above = _LIMIT_IS_ABOVE[function] == (value is left)
        if limit.side != ir.Side.CONSTANT:
            if value.type.is_scalar and limit.type.is_scalar and function not in ("min", "max"):
                yield from self._thresholds(at, value, limit, is_above)
        elif limit.type.dimensions == value.type.dimensions and cells.ndim and not limit.type.mapped and np.ptp(cells):
            for cell, number in enumerate(cells.ravel().tolist()[:_MOST_LIMITS]):
                yield from self._thresholds(at, value, number, is_above, cell)
        else:
            for number in np.unique(cells).tolist()[:_MOST_LIMITS]:
                yield from self._thresholds(at, value, number, is_above)

    def _thresholds(
        self, at: ir.Node | None, value: Source, limit: ir.Node | float, is_above: bool, cell: int | None = None
    ) -> Iterator[Site]:
        if isinstance(limit, float) and not is_usual_limit(limit):
            return
        key = (value, limit, is_above, cell)
        if key not in self._shared:
            is_exact = value not in self._inexact and limit not in self._inexact
            self._shared[key] = Threshold(value, limit, is_above, is_exact, cell)
        features = self._trial.features_behind(*self._shared[key].sources)
        if features & self._numeric:
            yield self._site(THRESHOLDS, self._shared[key], (BELOW, ABOVE), at)
            if self._mentions.has_trees:
                yield self._site(None, self._shared[key], (MISSING,), at)

    def _in_lambda(self, node: ir.Map) -> Iterator[Site]:
        def outside(inner: ir.Node) -> ir.Node | None:
            if isinstance(inner, ir.Parameter | ir.Number):
                return self._closed(node.operands[inner.position] if isinstance(inner, ir.Parameter) else inner)
            self._note(mapped := ir.Map(node.operands, inner))
            return self._closed(mapped)

        tests = [inner for inner in postorder([node.body]) if _is_test(inner)]
        if tests and not exact_operands(node, node_is_exact=False):
            tests = [t for t in tests if not any(0 < abs(getattr(o, "value", 0)) < _SERIES_LIMIT for o in t.operands)]
        for test in tests:
            yield from self._in_test(test, outside(test), node, list(map(outside, test.operands)))

    def _in_slices(self, slices: Sequence[ir.Slice]) -> Iterator[Site]:
        """A sequence of ids reads one table in many places, and a row of it counts wherever it is read."""
        reads: dict[tuple[ir.Node, str], dict[ir.Node, ir.Slice]] = defaultdict(dict)
        for node in slices:
            for name, position in node.address.items():
                if isinstance(position, ir.Node) and position.side and (closed := self._closed(position)):
                    reads[node.operands[0], name][closed] = node
        for (table, name), own in reads.items():
            tensor = table.tensor if isinstance(table, ir.Constant) else None
            if name in table.type.indexed:
                keys: Sequence[Any] = range(table.type.indexed[name])
                axis = list(table.type.indexed).index(name) + bool(table.type.mapped)
            elif tensor is not None:
                labels = tensor.labels[table.type.mapped.index(name)]
                keys, axis = [int(label) if label.lstrip("-").isdecimal() else label for label in labels], 0
            else:
                continue
            probe = Keys(list(own), keys, None if tensor is None else np.moveaxis(tensor.cells, axis, 0))
            yield self._site(TABLE_ROWS, probe, range(len(keys)), next(iter(own.values())) if len(own) == 1 else None)

    def _closed(self, node: ir.Node) -> ir.Node | None:
        """The node for all values of its free indexes, if that is small enough to watch."""
        if node.free:
            if not node.type.is_scalar:
                return None
            self._note(node := ir.Generate(tensor_type("double", self._indexes[node]), node))
        return node if node.type.block_size <= _MOST_CELLS else None


def _is_test(node: ir.Node) -> bool:
    if isinstance(node, ir.Call) and node.function in ("min", "max"):
        return any(not operand.side or isinstance(operand, ir.Parameter) for operand in node.operands)
    return isinstance(node, ir.Member) or (isinstance(node, ir.Call) and node.function in ir.COMPARISONS)


def _is_usual(test: ir.Node) -> bool:
    return not _is_test(test) or all(is_usual_limit(o.value) for o in test.operands if isinstance(o, ir.Number))


def without_negation(condition: ir.Node) -> ir.Node:
    return condition.operands[0] if isinstance(condition, ir.Call) and condition.function == "!" else condition


def _is_position_guard(node: ir.If) -> bool:
    match node.operands:
        case ir.Call(">", (_, ir.Number(-1.0))), _, ir.Number():
            return True
    return False


def _rounds_freely(node: ir.Node) -> bool:
    """Whether TensorFlow and Vespa may differ in the last bits of what the node itself computes."""
    if isinstance(node, ir.Reduce):
        operand = node.operands[0].type
        return node.aggregator in ("sum", "avg", "prod") and bool(
            operand.mapped or operand.block_size > node.type.block_size
        )
    steps = postorder([node.body]) if isinstance(node, ir.WithLambda) else [node]
    return any(isinstance(step, ir.Call) and step.function not in _CORRECTLY_ROUNDED for step in steps)


def _outside_branches(roots: Sequence[ir.Node]) -> set[ir.Node]:
    return set(postorder(roots, operands_of=lambda node: node.operands[:1] if is_fork(node) else node.operands))
