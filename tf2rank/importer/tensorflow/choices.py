"""One of two values of any kind, as a branch or a loop's last turn chooses."""

from dataclasses import replace
from functools import partial

from tf2rank.hir.builders.broadcasting import align
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import select
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.nodes import reads_batch
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import are_equal
from tf2rank.hir.sizes import node_of
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.list_values import OpenList, TensorList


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
    if isinstance(then, OpenList) and isinstance(otherwise, OpenList) and then.loop == otherwise.loop:
        written = then if then.is_written else otherwise
        if (position := written.own_position) is not None:
            shape = getattr(written.element, "shape", None)
            element = either(condition, *(lists.element_at(each, position, shape) for each in (then, otherwise)))
            return replace(written, element=element)  # type: ignore[arg-type]
    if not isinstance(then, Known | Computed) or not isinstance(otherwise, Known | Computed):
        raise Refusal("its branches give lists or resources, and which one runs depends on the input. Use tf.where.")
    if then.shape != otherwise.shape:
        then, otherwise = _in_one_shape(as_computed(condition), as_computed(then), as_computed(otherwise))
    return select(condition, then, otherwise)


def _in_one_shape(condition: Computed, then: Computed, otherwise: Computed) -> list[Computed]:
    """A branch's shape counts only where it is taken, and there it may be the other's."""
    branches, test = [then, otherwise], condition.node
    for axis, lengths in enumerate(zip(then.shape, otherwise.shape, strict=False)):
        left, right = map(node_of, lengths)
        fitting = (own for own in (0, 1) if are_equal(left, right, scope_of().assuming(test, not own), test))
        if lengths[0] != lengths[1] and (own := next(fitting, None)) is not None:
            branches[own] = along(branches[own], axis, branches[1 - own].axes[axis])
    if branches[0].shape != branches[1].shape and reads_batch(test):
        raise Refusal(
            "its branches give lists of different lengths, and the whole batch decides which runs. Cut the lists "
            "without a tf.cond. In TensorFlow Ranking, export sparse feature lists without a list_size."
        )
    if branches[0].shape != branches[1].shape:
        raise Refusal(f"its branches give the shapes {then.shape} and {otherwise.shape}. Make them the same.")
    return branches


def is_same(left: Value, right: Value, scope: Scope) -> bool:
    """Whether they are sure to be equal in the scope."""
    if isinstance(left, TensorList) and isinstance(right, TensorList) and len(left.items) == len(right.items):
        verdicts = []

        def note(first: Operand, second: Operand) -> Operand:
            verdicts.append(is_same(first, second, scope))
            return first

        lists.combined(left, right, note)
        return all(verdicts)
    if not isinstance(left, Known | Computed) or not isinstance(right, Known | Computed) or left.shape != right.shape:
        return left is right
    first, second = align([left, right])[0]
    return are_equal(first, second, scope)
