"""If, Case, and the older Switch and Merge. A condition known at conversion leaves only its branch."""

from collections.abc import Sequence
from functools import partial

from tf2rank.hir import scalars
from tf2rank.hir.builders.elementwise import compare
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import DEAD, Computed, Failed, Guarded, Known, Operand, Value, known
from tf2rank.importer.tensorflow.choices import either, truth_of
from tf2rank.importer.tensorflow.example_lists import suggest_list_size
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls
from tf2rank.importer.tensorflow.walker import attempt, guarded_by, with_conditions
from tf2rank.ir.nodes import Node


def _later(op: Op, condition: Operand, then: Value, otherwise: Value) -> Lazy:
    def choose() -> Work[Outputs]:
        return either(condition, (yield then), (yield otherwise))

    def start() -> Work[Value]:
        return (yield from attempt(op, choose()))[0]

    return Lazy(op.path, start)


def _choose(op: Op, conditions: Sequence[Operand], functions: Sequence[str]) -> list[Value]:
    """The results of the first function whose condition holds, or else of the last."""
    call = partial(op.frame.call, path=op.path, arguments=op.inputs[1:])
    if all(isinstance(condition, Known) for condition in conditions):
        holds = [isinstance(condition, Known) and bool(condition.array) for condition in conditions]
        return call(functions[[*holds, True].index(True)], guard=op.guard)
    nodes = [as_computed(each).node for each in conditions]
    results = call(functions[-1], guard=guarded_by(op.guard, [(node, False) for node in nodes]))
    for condition, node, function in reversed(list(zip(conditions, nodes, functions, strict=False))):
        chosen = call(function, guard=guarded_by(op.guard, [(node, True)]))
        results = [_later(op, condition, then, otherwise) for then, otherwise in zip(chosen, results, strict=True)]
    return results


def _undecided(op: Op, condition: Failed, functions: Sequence[str]) -> Failed:
    """The branches still run for their writes."""
    for function in functions:
        op.frame.call(function, op.path, op.inputs[1:], scalars.FALSE)
    return Failed(None, (condition,))


@controls("If", "StatelessIf")
def if_(op: Op) -> Work[Outputs]:
    condition, functions = (yield op.inputs[0]), [op.attrs["then_branch"], op.attrs["else_branch"]]
    if isinstance(condition, Failed):
        return _undecided(op, condition, functions)
    if isinstance(truth := truth_of(condition), Computed):
        suggest_list_size(op.frame.context, truth.node)
    return _choose(op, [truth], functions)


@controls("Case", "StatelessCase")
def case(op: Op) -> Work[Outputs]:
    index, functions = (yield op.inputs[0]), op.attrs["branches"]
    if isinstance(index, Failed):
        return _undecided(op, index, functions)
    assert isinstance(index, Known | Computed)
    conditions = [truth_of(compare("==", index, known(number, "int32"))) for number in range(len(functions) - 1)]
    return _choose(op, conditions, functions)


@controls("Switch", "RefSwitch")
def switch(op: Op) -> Work[Outputs]:
    value, condition = (yield op.inputs[0]), (yield op.inputs[1])
    if isinstance(condition, Failed):  # neither side is known to run, so neither may add checks
        return [with_conditions(Failed(None, (condition,)), ((scalars.FALSE, True),))] * 2
    truth = truth_of(condition)
    if isinstance(truth, Known):
        return [DEAD, value] if truth.array else [value, DEAD]
    return [with_conditions(value, ((truth.node, taken),)) for taken in (False, True)]


@controls("Merge", "RefMerge")
def merge(op: Op) -> Work[Outputs]:
    live: list[tuple[int, Value]] = []
    for number, waiting in enumerate(op.inputs):
        if (value := (yield waiting)) is not DEAD:
            live.append((number, value))
    if not live:
        return DEAD
    if len(live) == 1:
        return [live[0][1], known(live[0][0], "int32")]
    values = [value.value if isinstance(value, Guarded) else value for _, value in live]
    conditions: list[tuple[tuple[Node, bool], ...]] = [getattr(value, "conditions", ()) for _, value in live]
    if failures := tuple(value for value in values if isinstance(value, Failed)):
        return Failed(None, failures)
    shared = tuple(condition for condition in conditions[0] if all(condition in other for other in conditions))
    own = [[condition for condition in each if condition not in shared] for each in conditions]
    if not all(own):
        raise Refusal("several of its inputs can be live at once, and TensorFlow picks any. Use tf.cond.")
    outputs = []
    for choices in (values, [known(number, "int32") for number, _ in live]):
        result = choices[-1]
        for choice, needs in reversed(list(zip(choices[:-1], own, strict=False))):
            holds = guarded_by(None, needs)
            assert holds is not None
            result = either(Computed(holds, (), "bool"), choice, result)
        outputs.append(with_conditions(result, shared))
    return outputs
