"""From a module's functions to terms: calls are inlined, branches become selects, and loops are written out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.values import Known
from tf2rank.importer.stablehlo import custom_calls, desugaring, loops
from tf2rank.importer.stablehlo.constraints import require_arguments, require_well_formed
from tf2rank.importer.stablehlo.evaluation import Evaluator
from tf2rank.importer.stablehlo.module import DamagedModule, Module, Operation, Region, Type, Variable
from tf2rank.importer.stablehlo.terms import Body, Term
from tf2rank.ir.origins import path_of_turn
from tf2rank.limits import MAX_MODULE_NESTING, MAX_TRACED_OPS

# Ops of Shardy and of MLIR itself that only say where a value is kept, or of which dialect its type is.
_PASSING_ON = frozenset(
    {"optimization_barrier", "builtin.unrealized_conversion_cast"}
    | {f"sdy.{name}" for name in ("sharding_constraint", "reshard", "propagation_barrier")}
)


@dataclass(frozen=True)
class Frame:
    """One run of a region."""

    terms: dict[Variable, Term]  # shared by the regions of one call
    path: str
    depth: int = 0
    scope: tuple[str, ...] = ()  # of the op that runs it


class Tracer:
    def __init__(self, module: Module, evaluator: Evaluator) -> None:
        self._module, self._evaluator, self._terms = module, evaluator, evaluator.terms
        self._spare_ops = MAX_TRACED_OPS
        self._checked: set[Region] = set()
        self._loops = loops.Loops(evaluator)
        self.problems: list[Problem] = []  # of the assertions on shapes

    def run(self, region: Region, arguments: Sequence[Term], frame: Frame) -> list[Term]:
        if region not in self._checked:
            self._checked.add(region)
            self._spare_ops += len(region.operations)  # its first run is in the file already
            for operation in region.operations:
                require_well_formed(operation)
        self._spare_ops -= len(region.operations) + 1
        if self._spare_ops < 0 or frame.depth > MAX_MODULE_NESTING:
            raise Refusal(
                f"it grows by over {MAX_TRACED_OPS:,} ops, or nests over "
                f"{MAX_MODULE_NESTING} deep, once its calls and loops are written out, as Vespa needs them. "
                "Shorten its loops, or call its functions less often."
            )
        require_arguments([term.types[0] for term in arguments], region.arguments)
        terms = frame.terms
        terms.update(zip(region.arguments, arguments, strict=True))
        for operation in region.operations:
            results = self._traced(operation, [terms[variable] for variable in operation.operands], frame)
            if operation.name not in _PASSING_ON or len(results) != len(operation.results):
                require_arguments([term.types[0] for term in results], operation.results)
            terms.update(zip(operation.results, results, strict=True))
        return [terms[variable] for variable in region.results]

    def _traced(self, operation: Operation, operands: list[Term], frame: Frame) -> Sequence[Term]:
        name, attributes = operation.name, operation.attributes
        # The ops in a region or a composite repeat the layers of the op around them. Those in a call do not.
        repeated = len(frame.scope) if operation.scope[: len(frame.scope)] == frame.scope else 0
        path = frame.path + "".join(f"/{scope}" for scope in operation.scope[repeated:])
        inner = Frame(frame.terms, path, frame.depth + 1, operation.scope)
        if name in _PASSING_ON:
            return operands
        if name == "get_tuple_element":
            if operands[0].name != "tuple" or not 0 <= attributes["index"] < len(operands[0].operands):
                return self._terms.results(self._term(operation, operands, inner))
            return [operands[0].operands[attributes["index"]]]
        if name in ("case", "if"):
            return self._chosen(operation, operands[0], inner)
        if name == "while":
            condition, body = operation.regions

            def turn(region: Region, number: int | str, values: Sequence[Term]) -> list[Term]:
                return self.run(region, values, replace(inner, path=path_of_turn(inner.path + "/while", number)))

            return self._loops.unrolled(
                inner.path + "/while",
                operands,
                lambda number, values: turn(condition, number, values)[0],
                lambda number, values: turn(body, number, values),
            )
        if name == "call":
            return self._call(attributes["callee"], operands, inner)
        term = self._term(operation, operands, inner)
        if name == "composite":
            direct = custom_calls.composite(term, self._terms)
            return self._call(attributes["decomposition"], operands, inner) if direct is None else direct
        if name == "custom_call":
            if attributes["call_target_name"] == "shape_assertion":
                self.problems += custom_calls.failed_assertions(term, self._evaluator)
            return custom_calls.custom_call(term, self._terms)
        return desugaring.results_of(term, self._terms)

    def _term(self, operation: Operation, operands: Sequence[Term], frame: Frame) -> Term:
        regions: Sequence[Region] = operation.regions if "." not in operation.name else ()
        if operation.name == "custom_call":
            names = operation.attributes["called_computations"]
            is_known = operation.attributes["call_target_name"] in custom_calls.WITH_BODY
            regions = [self._module.function(str(name)) for name in names[:1]] if is_known and names else ()
        bodies = tuple(self._body(region, frame) for region in regions)
        types = [result.type for result in operation.results]
        path = frame.path + f"/{operation.name.rpartition('.')[2]}"
        if operation.name == "custom_call" and "indices_of_shape_operands" in operation.attributes:
            operands = operands[: len(operands) - len(types)]  # the results' shapes, which follow from the rest
        return self._terms.make(operation.name, operands, types, path, operation.attributes, bodies)

    def _body(self, region: Region, frame: Frame) -> Body:
        parameters = [self._terms.parameter(index, each.type.dtype) for index, each in enumerate(region.arguments)]
        return tuple(self.run(region, parameters, frame))

    def _call(self, name: str, arguments: Sequence[Term], frame: Frame) -> list[Term]:
        return self.run(self._module.function(name), arguments, replace(frame, terms={}))

    def _chosen(self, operation: Operation, selector: Term, frame: Frame) -> list[Term]:
        """An index out of range picks the last branch."""
        terms, branches, value = self._terms, operation.regions, self._evaluator.cells(selector)
        if isinstance(value, Known) and not value.has_sizes:
            index = int(value.array.item()) if operation.name == "case" else 1 - bool(value.array)
            return self.run(branches[index if 0 <= index < len(branches) else -1], [], frame)
        results = self.run(branches[-1], [], frame)
        for index in reversed(range(len(branches) - 1)):
            condition = selector
            if operation.name == "case":
                attributes = terms.attributes(comparison_direction="==", compare_type="SIGNED")
                operands = [selector, terms.number(index, selector.dtype)]
                condition = terms.make("compare", operands, [Type("bool", ())], frame.path + "/case", attributes)
            chosen = self.run(branches[index], [], frame)
            if len(chosen) != len(results):
                raise DamagedModule(f"the branches of a {operation.name} differ in their results")
            results = [desugaring.either(condition, *pair, terms) for pair in zip(chosen, results, strict=True)]
        return results
