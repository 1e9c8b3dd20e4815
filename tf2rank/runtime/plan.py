"""Runs any graph: machine code for what is dense, and the evaluator for the rest."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tf2rank.errors import ExpressionError
from tf2rank.evaluator import Plan, count_rows
from tf2rank.evaluator.plan import checked_input
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Rows
from tf2rank.machine.target import Target
from tf2rank.runtime.blocks.finding import with_blocks
from tf2rank.runtime.blocks.running import BlockRunner, takes_raw_bags
from tf2rank.runtime.lowering.forests import with_forests
from tf2rank.runtime.native import ROWS, Argument, NativeFunction, Result, Signature, compile_function
from tf2rank.runtime.stages import Engine, Stage, divide

_Values: TypeAlias = dict[ir.Node, Any]
_Runner: TypeAlias = Callable[[_Values, int], Sequence[Rows]]


class CompiledPlan:
    """Gives what `evaluator.Plan` gives, up to rounding. It compiles when first called, and any thread may call it."""

    def __init__(
        self,
        nodes: Sequence[ir.Node],
        threads: int = 1,
        target: Target | None = None,
        single_labels: Collection[str] = (),
    ) -> None:
        for node in nodes:
            if node.free:
                raise ExpressionError(f"the index {min(node.free)} is used outside its generate")
        self.roots = with_blocks(with_forests(nodes), single_labels)
        self.stages = divide(self.roots)
        self.threads = threads
        self._runners = [_runner(stage, threads, target) for stage in self.stages]
        self._is_one_stage = [stage.results for stage in self.stages] == [self.roots]
        read = [*self.roots, *(node for stage in self.stages for node in stage.given)]
        self.inputs = [node for node in dict.fromkeys(read) if isinstance(node, ir.Input)]

    def __call__(self, inputs: Mapping[str, Rows]) -> list[Rows]:
        values: _Values = {node: checked_input(node, inputs) for node in self.inputs}
        counts = set(map(count_rows, values.values())) - {1}
        if len(counts) > 1:
            raise ExpressionError(f"the inputs differ in their number of rows: {min(counts)} and {max(counts)}")
        return self.run(values, counts.pop() if counts else 1)

    def raw_inputs(self, bags: Collection[str]) -> frozenset[str]:
        """The names of the mapped inputs that may be given as `RawRows`, given which of them are bags."""
        read = list(self.roots)
        for stage in self.stages:
            if stage.engine != Engine.BLOCKS:
                read += stage.given
            else:
                operands = (operand for node in stage.results if not takes_raw_bags(node) for operand in node.operands)
                read += [operand for operand in operands if isinstance(operand, ir.Input) and operand.name in bags]
        in_full = {node.name for node in read if isinstance(node, ir.Input)}
        return frozenset(node.name for node in self.inputs if node.type.mapped) - in_full

    def run(self, values: _Values, rows: int) -> list[Rows]:
        """On a value for each of `inputs`, already of its type and with one row or `rows`. Adds to the dict."""
        if self._is_one_stage:
            return list(self._runners[0](values, rows))
        for stage, run in zip(self.stages, self._runners, strict=True):
            values.update(zip(stage.results, run(values, rows), strict=True))
        return [values[root] for root in self.roots]


def _runner(stage: Stage, threads: int, target: Target | None) -> _Runner:
    if stage.engine == Engine.MACHINE_CODE:
        return _Native(stage, threads, target)
    if stage.engine == Engine.BLOCKS:
        return BlockRunner(stage.results, lambda formulas: CompiledPlan(formulas, threads, target).run)
    plan = Plan(stage.results, stage.given)
    return lambda values, _: plan({}, {node: values[node] for node in stage.given})


class _Native:
    """A stage in machine code, in one variant for a single query and another for a query in each row."""

    def __init__(self, stage: Stage, threads: int, target: Target | None) -> None:
        self._stage = stage
        self._threads = threads
        self._target = target
        self._of_query = [node for node in stage.given if node.side == ir.Side.QUERY]
        self._functions: dict[bool, NativeFunction] = {}

    def __call__(self, values: _Values, rows: int) -> Sequence[Rows]:
        one_query = rows == 1 or all(len(values[node]) == 1 for node in self._of_query)
        if one_query not in self._functions:
            self._functions[one_query] = compile_function(
                signature_of(self._stage, one_query), self._threads, self._target
            )
        function = self._functions[one_query]
        arrays = values if len(values) == len(self._stage.given) else {node: values[node] for node in self._stage.given}
        results = function(arrays)
        if results is None:
            arrays = dict(arrays)
            for node, array in arrays.items():
                wanted = 1 if one_query and node.side == ir.Side.QUERY else rows
                arrays[node] = np.array(np.broadcast_to(array, (wanted, *node.type.shape)), node.type.dtype, order="C")
            results = function(arrays)
        if results is None:
            raise ExpressionError(f"{rows:,} rows do not fit in memory; try fewer at a time")
        return results


def signature_of(stage: Stage, one_query: bool) -> Signature:
    sources = {}
    for node in stage.given:
        rows = 1 if one_query and node.side == ir.Side.QUERY else ROWS
        sources[node] = Argument(0, node, node.type.dtype.name, (rows, *node.type.shape))
    results = [Result(node, node.type.dtype.name, node.type.shape) for node in stage.results]
    return Signature(list(sources.values()), sources, results)
