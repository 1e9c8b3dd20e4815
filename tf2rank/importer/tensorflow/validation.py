"""Whose fault an exception is. It is the model's only if a node breaks one of TensorFlow's own rules.

Lowerings take their nodes to be well-formed. Checking that costs time, so it waits until something has gone wrong.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from tf2rank.errors import Error, ExpressionError, SavedModelError
from tf2rank.hir.refusal import Problem, Unconvertible
from tf2rank.hir.values import Computed, Known, Value
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.lazy import worked_out
from tf2rank.importer.tensorflow.registry import Op


class InternalError(Exception):
    """A bug in tf2rank. It is no `Error`, so nothing that handles a bad model or input catches it."""


class BugWarning(RuntimeWarning):
    """A bug in tf2rank that did no harm. Tests and fuzzers fail on it."""


@contextmanager
def blaming_the_right_party(context: Context) -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:
        if isinstance(error, Error) and not isinstance(error, ExpressionError):  # we build all expressions here
            raise
        if problems := malformed_nodes(context.ops):
            raise Unconvertible(str(context.saved.folder), problems) from None
        note = f"This is a bug in tf2rank, and no fault of {context.saved.folder}. Please report it."
        if isinstance(error, Error):
            raise InternalError(f"{error}. {note}") from error
        error.add_note(note)
        raise


def with_true_causes(problems: list[Problem], context: Context) -> list[Problem]:
    """What a lowering says about a malformed node is beside the point."""
    refused = {problem.node for problem in problems}
    faults = {fault.node: fault.reason for fault in malformed_nodes(op for op in context.ops if op.path in refused)}
    return list(dict.fromkeys(each._replace(reason=faults.get(each.node, each.reason)) for each in problems))


def malformed_nodes(ops: Iterable[Op]) -> list[Problem]:
    """Those that TensorFlow would not load or run."""
    found = (Problem(op.path, op.type, f"{fault}. Export the model again.") for op in ops for fault in _faults(op))
    return list(dict.fromkeys(found))


def _faults(op: Op) -> list[str]:
    from tf2rank.importer.tensorflow.shape_rules import shape_faults
    from tf2rank.savedmodel.op_constraints import violations

    op = op.with_inputs(list(map(worked_out, op.inputs)))
    try:
        return list(violations(op.type, op.attrs, list(map(_dtype, op.inputs)))) or list(islice(shape_faults(op), 1))
    except SavedModelError as error:
        return [str(error).removesuffix(". Export the model again.")]


def _dtype(value: Value) -> str | None:
    return str(value.dtype) if isinstance(value, Known | Computed) else None
