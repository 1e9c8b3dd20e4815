"""The table of ops, and what a lowering gets to see."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from tf2rank.hir import scalars
from tf2rank.hir.builders.layout import as_lengths
from tf2rank.hir.builders.reduction import in_every_cell
from tf2rank.hir.nodes import reads_batch
from tf2rank.hir.refusal import Problem, Refusal, Undecidable
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.tensorflow import plugins
from tf2rank.importer.tensorflow.lazy import Lazy, Work, force
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.program import Limit
from tf2rank.ir.tensor import Array

if TYPE_CHECKING:
    from tf2rank.importer.tensorflow.walker import Frame

Outputs: TypeAlias = Value | Sequence[Value]
_Kind = TypeVar("_Kind", bound=Value)


@dataclass(frozen=True)
class Op:
    """One node of the graph as it is being lowered."""

    type: str
    path: str  # its name, behind those of the calls that lead to it
    attrs: Mapping[str, Any]
    inputs: Sequence[Value]
    frame: Frame
    guard: Node | None = None  # true for the rows in which it runs, if that is not all

    def __getitem__(self, index: int) -> Operand:
        """An input that is an ordinary tensor."""
        value = self.inputs[index]
        if not isinstance(value, Known | Computed):
            raise Refusal(f"its input {index} is {value.description}, where it needs a tensor.")
        return value

    @property
    def operands(self) -> list[Operand]:
        return [self[index] for index in range(len(self.inputs))]

    def special(self, index: int, kind: builtins.type[_Kind]) -> _Kind:
        value = self.inputs[index]
        if not isinstance(value, kind):
            raise Refusal(f"its input {index} must be {kind.description}.")
        return value

    def array(self, index: int) -> Array:
        """An input that must be known at conversion, without the size of the batch in it."""
        value = self._known(index)
        if value.has_sizes:
            raise Undecidable
        return value.array

    def integer(self, index: int) -> int:
        if (array := self.array(index)).size != 1:
            raise Refusal(f"its input {index} has the shape {list(array.shape)}. Give it a single number there.")
        return int(array.item())

    def integers(self, index: int) -> list[int]:
        return [int(item) for item in self.array(index).flat]

    def lengths(self, index: int) -> list[Length]:
        """A shape, which may have the size of the batch or the length of a list in it."""
        return list(as_lengths(self[index]).array.ravel().tolist())

    def _known(self, index: int) -> Known:
        value = self[index]
        if isinstance(value, Computed) and reads_batch(value.node):
            raise Undecidable
        if not isinstance(value, Known):
            raise Refusal(
                f"its input {index} depends on the model's inputs, but Vespa needs sizes and axes to be fixed. "
                "Make that input a constant."
            )
        return value

    def run(self, op_type: str, *inputs: Value, **attrs: Any) -> Any:
        """Lower another op in this one's place, giving its output or a list of them. Attributes have their defaults."""
        if not all(isinstance(value, Value) for value in inputs):
            raise TypeError(f"the inputs of {op_type} must be tensors; constant(...) makes one from numbers")
        self.frame.context.load_lowerings(op_type)
        other = replace(self, type=op_type, inputs=inputs, attrs=self.frame.body.definitions.attributes(op_type, attrs))
        if op_type in CONTROL_LOWERINGS:
            return _run_control(other)
        if op_type in LOWERINGS or op_type in SPECIAL_LOWERINGS:
            return _lower_built_in(other)
        if op_type == self.type or plugin_for(other) is None:
            raise Refusal(f"its lowering runs {op_type!r}, which has none itself. Write it with other ops.")
        outputs = lower(other)
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    def with_inputs(self, inputs: Sequence[Value]) -> Op:
        return replace(self, inputs=inputs)

    def failure(self, reason: str) -> Failed:
        """A refusal of one output only."""
        return Failed(Problem(self.path, self.type, reason))

    def check(self, condition: Operand, message: str, only_for: object = None, *, limit: Limit | None = None) -> None:
        """Have Python raise, as TensorFlow does, for a row in which any cell of the condition is false.

        `only_for` is taken for plugins that pass it, and has no effect: the check always runs.
        """
        if self.guard is None or not isinstance(self.guard, Number) or self.guard.value:
            self.require(in_every_cell(condition, self.guard), message, limit=limit)

    def require(self, condition: Node, message: str, only_for: object = None, *, limit: Limit | None = None) -> None:
        """As `check`, for a scalar node, in all rows."""
        if not scalars.is_true(condition):
            self.frame.context.add_check(f"node {self.path!r}: {message}", condition, limit)


Lowering: TypeAlias = Callable[[Op], Outputs]
SpecialLowering: TypeAlias = Callable[[Op], Outputs | None]
ControlLowering: TypeAlias = Callable[[Op], Work[Outputs]]
_Function = TypeVar("_Function")

LOWERINGS: dict[str, Lowering] = {}
SPECIAL_LOWERINGS: dict[str, list[tuple[type[Value], SpecialLowering]]] = {}
CONTROL_LOWERINGS: dict[str, ControlLowering] = {}


def lowers(*op_types: str) -> Callable[[Lowering], Lowering]:
    """Register the function as the meaning of these ops. It gets their inputs worked out, none of them failed."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


def lowers_on(kind: type[Value], *op_types: str) -> Callable[[SpecialLowering], SpecialLowering]:
    """Register what the ops mean when an input is of this kind. The function returns None where it does not apply."""

    def register(function: SpecialLowering) -> SpecialLowering:
        for op_type in op_types:
            others = SPECIAL_LOWERINGS.setdefault(op_type, [])
            wider = (place for place, (other, _) in enumerate(others) if other in kind.__mro__[1:])
            others.insert(next(wider, len(others)), (kind, function))  # the narrower kind is asked first
        return function

    return register


def controls(*op_types: str) -> Callable[[ControlLowering], ControlLowering]:
    """Register a generator that gets its inputs lazily, and yields those that it needs."""

    def register(function: ControlLowering) -> ControlLowering:
        CONTROL_LOWERINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


def lower_specially(op: Op) -> Outputs | None:
    for kind, function in SPECIAL_LOWERINGS.get(op.type, ()):
        if any(isinstance(value, kind) for value in op.inputs) and (outputs := function(op)) is not None:
            return outputs
    return None


def plugin_for(op: Op) -> plugins.Function | None:
    is_built_in = op.type in LOWERINGS or op.type in SPECIAL_LOWERINGS or op.type in CONTROL_LOWERINGS
    return plugins.given(op.type) or (
        None if is_built_in else plugins.installed(op.type, op.frame.context.saved.folder)
    )


def lower(op: Op) -> Outputs:
    if (plugin := plugin_for(op)) is None:
        return _lower_built_in(op)
    outputs = plugins.call(plugin, op)
    if len(outputs) > 1 and op.frame.body.name and op.frame.body.definitions.get(op.type) is None:
        raise Refusal(
            "the model lacks this op's definition, so its outputs cannot be told apart inside a function. "
            "Export the model with the op outside any loop or branch."
        )
    return outputs


def _run_control(op: Op) -> list[Value] | Value:
    outputs: list[Value] = []

    def work() -> Work[Value]:
        given = yield from CONTROL_LOWERINGS[op.type](op)
        outputs.extend([given] if isinstance(given, Value) else given)
        return Value()

    force(Lazy(op.path, work))
    outputs = list(map(force, outputs))
    if problems := [problem for value in outputs if isinstance(value, Failed) for problem in value.problems()]:
        raise Refusal(problems[0].reason)
    return outputs[0] if len(outputs) == 1 else outputs


def _lower_built_in(op: Op) -> Outputs:
    if (outputs := lower_specially(op)) is not None:
        return outputs
    return LOWERINGS[op.type](op)
