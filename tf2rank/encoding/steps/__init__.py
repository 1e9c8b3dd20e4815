"""The operations of the encoder. Each file defines one family of them in the table of `kinds`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from tf2rank.encoding.column import Column
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps import (  # noqa: F401 (they fill the table)
    arrangement,
    crosses,
    hashes,
    leaves,
    lists,
    numbers,
    patterns,
    tables,
    text,
    tokens,
)
from tf2rank.encoding.steps.kinds import KINDS, Compute, Prepared, whole
from tf2rank.errors import ConversionError
from tf2rank.ir.graphs import postorder

__all__ = ["Column", "compute_of", "is_pointwise", "make", "run", "steps_below"]

# Kept for as long as the step lives, so that a vocabulary is indexed once.
_computes: WeakKeyDictionary[Step, Compute | None] = WeakKeyDictionary()


def make(op: str, /, *operands: Step, **options: Any) -> Step:
    """A step with its dtype and width worked out. Operands or options that do not fit raise a ConversionError."""
    prepared = _prepare(op, operands, options)
    step = Step(op, operands, prepared.dtype, prepared.width, prepared.is_list, options)
    _computes[step] = prepared.compute
    return step


def is_pointwise(op: str) -> bool:
    """Whether each value of the result depends only on the operands' values at the same place."""
    return KINDS[op].is_pointwise


def compute_of(step: Step) -> Compute | None:
    """The function from the operands' columns to the step's, or None if its values come from outside."""
    if step not in _computes:
        _computes[step] = _prepare(step.op, step.operands, step.options).compute
    return _computes[step]


def run(step: Step, given: Mapping[Step, Column]) -> Column:
    """The step's values, computed from the constants and the given steps below it."""
    columns = dict(given)
    for below in steps_below([step], known=given):
        compute = compute_of(below)
        if compute is None:
            raise ConversionError(f"no values were given for the {below.op} {below.options['name']!r}")
        columns[below] = compute(*[columns[operand] for operand in below.operands])
    return columns[step]


def steps_below(steps: Iterable[Step], known: Iterable[Step] = ()) -> list[Step]:
    """Each step once, after its operands. Known steps are left out, with all that only they need."""
    return postorder(steps, set(known).__contains__)


def _prepare(op: str, operands: tuple[Step, ...], options: Mapping[str, Any]) -> Prepared:
    if op not in KINDS:
        import_module(f"{__name__}.tokenizers")  # few models have them
    if op not in KINDS:
        raise ConversionError(f"the encoder has no step called {op!r}")
    try:
        prepared = KINDS[op].prepare(*operands, **options)
        whole(prepared.width, "its width")
    except (ConversionError, TypeError, ValueError, OverflowError) as error:
        raise ConversionError(f"cannot encode with {op}: {error}") from error
    return prepared
