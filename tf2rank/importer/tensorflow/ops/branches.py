"""If, Case, and the older Switch and Merge. A condition known at conversion leaves only its branch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import compare, select
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import DEAD, Bounded, Computed, Failed, Guarded, Known, Operand, Value, known
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.list_pairs import require_equal_lengths
from tf2rank.importer.tensorflow.list_values import RowList, TensorList
from tf2rank.importer.tensorflow.loops.batch_tests import BatchTest, are_equal
from tf2rank.importer.tensorflow.ops.features.broadcasts import BatchIsOneRow, for_any_batch
from tf2rank.importer.tensorflow.ops.features.truncation import LongestIsShorter, padded_or_cut
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls
from tf2rank.importer.tensorflow.walker import attempt, guarded_by, with_conditions
from tf2rank.ir.nodes import Node, Number


def truth_of(condition: Value) -> Operand:
    if not isinstance(condition, Known | Computed):
        raise Refusal("its condition is no tensor. Export the model again.")
    return cast(reshape(condition, ()), "bool")


def either(condition: Operand, then: Value, otherwise: Value) -> Value:
    if failures := tuple(value for value in (then, otherwise) if isinstance(value, Failed)):
        return Failed(None, failures)
    if then is otherwise:
        return then
    if isinstance(then, TensorList) and isinstance(otherwise, TensorList):
        return lists.combined(then, otherwise, partial(select, condition))
    if isinstance(then, RowList) and isinstance(otherwise, RowList) and then.origin is otherwise.origin:
        shape = getattr(then.element or otherwise.element, "shape", None)
        element = select(condition, lists.own_element(then, shape), lists.own_element(otherwise, shape))
        return replace(then, element=element, is_being_filled=then.is_being_filled or otherwise.is_being_filled)
    if not isinstance(then, Known | Computed) or not isinstance(otherwise, Known | Computed):
        raise Refusal("its branches give lists or resources, and which one runs depends on the input. Use tf.where.")
    if then.shape != otherwise.shape:
        raise Refusal(f"its branches give the shapes {then.shape} and {otherwise.shape}. Make them the same.")
    return select(condition, then, otherwise)


def _regardless(test: BatchTest, then: Value, otherwise: Value) -> Value:
    """A test of the whole batch may pick a shortcut, as long as the other branch gives the same wherever it does."""
    shortcut, general = (then, otherwise) if test.outcome else (otherwise, then)
    if are_equal(shortcut, general, test.implies):
        return general
    return Failed(None, (test, *(value for value in (then, otherwise) if isinstance(value, Failed))))


def _later(op: Op, condition: Operand | BatchTest, then: Value, otherwise: Value) -> Lazy:
    def choose() -> Work[Outputs]:
        branches = (yield then), (yield otherwise)
        require_equal_lengths(op.with_inputs(branches))
        return _regardless(condition, *branches) if isinstance(condition, BatchTest) else either(condition, *branches)

    def start() -> Work[Value]:
        return (yield from attempt(op, choose()))[0]

    return Lazy(op.path, start)


def _choose(op: Op, conditions: Sequence[Operand | BatchTest], functions: Sequence[str]) -> list[Value]:
    """The results of the first function whose condition holds, or else of the last."""
    call = partial(op.frame.call, path=op.path, arguments=op.inputs[1:])
    if all(isinstance(condition, Known) for condition in conditions):
        holds = [isinstance(condition, Known) and bool(condition.array) for condition in conditions]
        return call(functions[[*holds, True].index(True)], guard=op.guard)
    nodes = [each.alone if isinstance(each, BatchTest) else as_computed(each).node for each in conditions]
    results = call(functions[-1], guard=guarded_by(op.guard, [(node, False) for node in nodes]))
    for condition, node, function in reversed(list(zip(conditions, nodes, functions, strict=False))):
        chosen = call(function, guard=guarded_by(op.guard, [(node, True)]))
        results = [_later(op, condition, then, otherwise) for then, otherwise in zip(chosen, results, strict=True)]
    return results


def _undecided(op: Op, condition: Failed, functions: Sequence[str]) -> Failed:
    """The branches still run for their writes. One that only asserts is a check on each row."""
    for function in functions:
        op.frame.call(function, op.path, op.inputs[1:], Number(0))
    asserts = any(node.op == "Assert" for node in op.frame.context.saved.functions[functions[-1]].nodes.values())
    if isinstance(condition, Bounded) and condition.every_row is not None and asserts:
        op.require(condition.every_row, "the model's assertion fails")
    return Failed(None, (condition,))


@controls("If", "StatelessIf")
def if_(op: Op) -> Work[Outputs]:
    condition, functions = (yield op.inputs[0]), [op.attrs["then_branch"], op.attrs["else_branch"]]
    if isinstance(condition, BatchTest):
        return _choose(op, [condition], functions)
    if isinstance(condition, BatchIsOneRow):
        then, otherwise = (op.frame.call(function, op.path, op.inputs[1:], op.guard) for function in functions)
        results = []
        for for_one_row, general in zip(then, otherwise, strict=True):
            results.append(for_any_batch(condition, (yield for_one_row), (yield general)))
        return results
    if isinstance(condition, LongestIsShorter):
        padded, cut = (op.frame.call(function, op.path, op.inputs[1:], op.guard)[0] for function in functions)
        return padded_or_cut(op, condition, (yield padded), (yield cut))
    if isinstance(condition, Failed):
        return _undecided(op, condition, functions)
    return _choose(op, [truth_of(condition)], functions)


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
    if isinstance(condition, BatchTest):
        op.frame.context.batch_tests[condition.alone] = condition
        return [with_conditions(value, ((condition.alone, taken),)) for taken in (False, True)]
    if isinstance(condition, Failed):
        return _undecided_switch(op, condition)
    truth = truth_of(condition)
    if isinstance(truth, Known):
        return [DEAD, value] if truth.array else [value, DEAD]
    return [with_conditions(value, ((truth.node, taken),)) for taken in (False, True)]


def _undecided_switch(op: Op, condition: Failed) -> list[Value]:
    """Neither side is known to run, so neither may add checks, except the one that the condition itself states."""
    never = Number(0)
    sides = [with_conditions(Failed(None, (condition,)), ((never, True),)) for _ in range(2)]
    if isinstance(condition, Bounded) and condition.every_row is not None and "AssertGuard" in op.path:
        op.require(condition.every_row, "the model's assertion fails")
    return sides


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
    tests = op.frame.context.batch_tests
    if test := next((tests[node] for each in own for node, _ in each if node in tests), None):
        sides = {tuple(each): value for each, value in zip(own, values, strict=True)}
        then, otherwise = (sides.get(((test.alone, taken),), test) for taken in (True, False))
        return [with_conditions(_regardless(test, then, otherwise), shared), test]
    require_equal_lengths(op.with_inputs(values))
    outputs = []
    for choices in (values, [known(number, "int32") for number, _ in live]):
        result = choices[-1]
        for choice, needs in reversed(list(zip(choices[:-1], own, strict=False))):
            holds = guarded_by(None, needs)
            assert holds is not None
            result = either(Computed(holds, (), "bool"), choice, result)
        outputs.append(with_conditions(result, shared))
    return outputs
