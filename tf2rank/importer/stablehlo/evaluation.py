"""Working terms out: only those that are needed, and without recursion however deep they lie."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from tf2rank.hir.builders.functions import truth_of
from tf2rank.hir.builders.integers import Integers
from tf2rank.hir.builders.layout import settled
from tf2rank.hir.dtypes import cell_of
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.stablehlo import ops  # noqa: F401  # fills the registry
from tf2rank.importer.stablehlo.idioms import recognised
from tf2rank.importer.stablehlo.module import Type
from tf2rank.importer.stablehlo.ops.cellwise import common_shape
from tf2rank.importer.stablehlo.registry import CELLWISE, LOWERINGS, Check, Op
from tf2rank.importer.stablehlo.tensors import Plain, Tensor
from tf2rank.importer.stablehlo.terms import Body, Term, Terms, argument
from tf2rank.importer.stablehlo.unsupported import why_unsupported
from tf2rank.ir.graphs import postorder
from tf2rank.ir.nodes import originating_in


class Budget(Protocol):
    """What the whole import may spend. It raises when that is used up."""

    def add_nodes(self, count: int) -> None: ...

    def add_outputs(self, path: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> None: ...


class CountedLoop(Protocol):
    """A loop over the rows or along a list. None stands for a variable that is as it started, or stays as it is."""

    @property
    def count(self) -> Length: ...

    @property
    def counter(self) -> int:
        """Which of the variables counts the turns."""

    @property
    def collected(self) -> Collection[int]:
        """The variables that only get an element in each turn. The body gives that element."""

    def initial(self) -> list[Value]: ...

    def condition(self, turn: str, values: Sequence[Value | None]) -> Value: ...

    def body(self, turn: str, values: Sequence[Value | None]) -> list[Value | None]: ...


@dataclass(frozen=True)
class Host:
    """What a module gets from the graph around it."""

    path: str  # of its node
    budget: Budget
    integers: Integers
    check: Check
    ops: dict[str, str]  # gets the op at each path, for faults that show only later
    trace: Callable[[CountedLoop], list[Value | None] | None]  # the variables' final values, if it can tell them


class Evaluator:
    def __init__(self, host: Host) -> None:
        self.host, self.terms = host, Terms()
        self._done: list[Term] = []

    def value(self, wanted: Term) -> Tensor | Failed:
        stack: list[tuple[Term, Term | None]] = [(wanted, None)]
        while stack:
            term, same = stack.pop()
            if term.results is not None:
                continue
            if same is not None:
                term.results = same.results
            elif (same := self._shortcut(term)) is not None:
                stack += [(term, same), (same, None)]
            elif waiting := self._waiting(term):
                stack += [(term, None), *((operand, None) for operand in reversed(waiting))]
            else:
                term.results = self._lowered(term)
            if term.results is not None:
                self._done.append(term)
        assert wanted.results is not None
        return wanted.results if isinstance(wanted.results, Failed) else wanted.results[0]

    def operand(self, term: Term, get: Callable[[Tensor], Operand] = lambda tensor: tensor.full) -> Operand | Failed:
        """With its cells worked out too."""
        if isinstance(tensor := self.value(term), Failed):
            return tensor
        try:
            with originating_in(term.path):
                return get(tensor)
        except Refusal as error:
            return failure(term, error)

    def cells(self, term: Term) -> Operand | Failed:
        return self.operand(term, lambda tensor: tensor.cells)

    def forget_sizes(self) -> None:
        """Once two sizes are known to be one, all that may spell either is worked out anew."""
        while self._done:
            self._done.pop().results = None

    def _shortcut(self, term: Term) -> Term | None:
        """Another term with the same value."""
        if term.name == "select" and term.types[0].shape is not None and term.operands[0].results is not None:
            condition = self.cells(term.operands[0])
            if isinstance(condition, Known) and (truth := truth_of(condition)) is not None:
                return term.operands[1 if truth else 2]
        return recognised(term, self.terms)

    @staticmethod
    def _waiting(term: Term) -> list[Term]:
        """A select's condition comes first, as it may spare a branch."""
        waiting = [operand for operand in term.operands if operand.results is None]
        return waiting[:1] if term.name == "select" and term.operands[0].results is None else waiting

    def _lowered(self, term: Term) -> Sequence[Tensor] | Failed:
        if term.name == "argument":
            return _read(term)
        given = [operand.results for operand in term.operands]
        failures = tuple(each for each in given if isinstance(each, Failed))
        if term.name not in LOWERINGS and term.name != "result":
            return Failed(Problem(term.path, _label(term), why_unsupported(term)), failures)
        if failures:
            return Failed(None, failures)
        results = [each for each in given if isinstance(each, Sequence)]
        if term.name == "result":
            return [results[0][term["index"]]]
        tensors = [each[0] for each in results]
        self.host.ops.setdefault(term.path, _label(term))
        try:
            for declared in term.types:
                cell_of(declared.dtype)
            with originating_in(term.path):
                outputs = LOWERINGS[term.name](Op(term, tensors, self.host.integers, self.host.check, self._apply))
                listed = outputs if isinstance(outputs, Sequence) else [outputs]
                return [self._checked(term, tensors, *pair) for pair in zip(listed, term.types, strict=True)]
        except Refusal as error:
            return failure(term, error)
        except Exception as error:
            error.add_note(f"while lowering node {term.path!r} (op {_label(term)!r})")
            raise

    def _checked(self, term: Term, inputs: Sequence[Tensor], output: Tensor | Operand, declared: Type) -> Tensor:
        tensor = output if isinstance(output, Tensor) else Plain(output)
        if isinstance(tensor, Plain):
            if isinstance(tensor.cells, Computed):
                tensor = Plain(settled(tensor.cells), tensor.shape)
            given = [each.cells for each in inputs if isinstance(each, Plain)]
            self.host.budget.add_outputs(term.path, given, [tensor.cells])
        _require_type(tensor, declared)
        return tensor

    def _apply(self, body: Body, operands: Sequence[Operand]) -> list[Operand]:
        inner = postorder(body, skip=lambda term: not term.is_open)
        if other := next((term for term in inner if term.name not in CELLWISE and term.name != "parameter"), None):
            raise Refusal(f"its body has a {other.name}. Write that function with arithmetic on single numbers.")
        self.host.budget.add_nodes(len(inner) + 1)
        tensors = [Plain(operand) for operand in operands]
        arguments = [argument(partial(_as_it_is, operand), Type(operand.dtype), "") for operand in operands]
        results = []
        for result in map(self.cells, self.terms.applied(body, arguments)):
            if isinstance(result, Failed):
                raise Refusal(result.problems()[0].reason)
            results.append(Plain(result, common_shape(tensors)).full)
        return results


def _as_it_is(operand: Operand) -> Operand:
    return operand


def _read(term: Term) -> Sequence[Tensor] | Failed:
    if isinstance(value := term["read"](), Failed):
        return value
    try:
        _require_type(tensor := Plain(value), term.types[0])
    except Refusal as refusal:
        return failure(term, refusal)
    return [tensor]


def _require_type(tensor: Tensor, declared: Type) -> None:
    shape = tensor.shape if declared.shape is None else declared.shape
    fits = len(shape) == tensor.rank and all(a in (None, b) for a, b in zip(shape, tensor.shape, strict=True))
    if not fits or tensor.dtype != declared.dtype:
        raise Refusal(
            f"it has {tensor.dtype} {list(tensor.shape)} where the module declares {declared.dtype} {list(shape)}. "
            "Check the shapes given with --shape, or export the model again."
        )


def failure(term: Term, error: Refusal) -> Failed:
    return Failed(Problem(term.path, _label(term), str(error)))


def _label(term: Term) -> str:
    return term.name if "." in term.name else f"stablehlo.{term.name}"
