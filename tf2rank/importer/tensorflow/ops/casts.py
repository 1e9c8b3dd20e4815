"""Casts and rounding."""

from collections.abc import Callable

import numpy as np

from tf2rank.hir.builders import casting, formulas
from tf2rank.hir.builders.elementwise import compare, elementwise
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.special_functions import float_bits
from tf2rank.hir.dtypes import FLOATS, INTEGERS, limits_of, unquantized
from tf2rank.hir.intervals import LONGEST_LIST, interval
from tf2rank.hir.nodes import reads_batch
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Known, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call, cellwise
from tf2rank.ir.nodes import Node
from tf2rank.ir.program import Limit


@lowers("Cast")
def cast(op: Op) -> Value:
    source, target = op[0].dtype, unquantized(op.attrs["DstT"])
    if (source, target) == ("int64", "int32") and isinstance(value := op[0], Computed) and _is_cut_to_list(value):
        lowest = int(limits_of(target)[0])
        op.check(compare(">=", value, known(lowest, source)), f"a length is below {lowest}", limit=Limit.INEXACT)
        return Computed(value.node, value.axes, target)
    result = casting.cast(op[0], target)
    may_be_negative = source.startswith("int")
    return kept_exact(op, result) if may_be_negative and target == "uint64" else result


def _is_cut_to_list(value: Computed) -> bool:
    """Whether a list's length is its upper limit. Were it left to wrap around, the prover would lose that limit."""
    span = interval(value.node)
    return (
        span.high == LONGEST_LIST
        and span.low < limits_of("int32")[0]
        and not (span.is_count or reads_batch(value.node))
    )


@lowers("Bitcast")
def bitcast(op: Op) -> Value:
    value, target = op[0], unquantized(op.attrs["type"])
    if value.dtype == target:
        return value
    if {value.dtype, target} <= INTEGERS and np.iinfo(value.dtype).bits == np.iinfo(target).bits:
        converted: Value = op.run("Cast", value, DstT=target)
        return converted
    if not isinstance(value, Known) and (value.dtype, target) == ("float32", "int32"):  # Keras's signbit and argmax
        return elementwise(lambda x: float_bits(to_last_bit(x, "float32")), value, dtype=target)
    if not isinstance(value, Known) or "bfloat16" in (value.dtype, target):
        raise Refusal("it reads a number's bits, which Vespa cannot. Do that step before the model.")
    cells = op.array(0).astype(value.dtype)
    ratio = cells.itemsize / np.dtype(target).itemsize
    shape = cells.shape[:-1] if ratio < 1 else (*cells.shape, int(ratio)) if ratio > 1 else cells.shape
    return known(np.frombuffer(cells.tobytes(), target).reshape(shape), target)


_ROUNDINGS: dict[str, Callable[[Node], Node]] = {
    "Floor": lambda x: call("floor", x),
    "Ceil": lambda x: call("ceil", x),
    "Round": lambda x: cellwise(formulas.round_half_to_even, x),
    "Rint": lambda x: cellwise(formulas.round_half_to_even, x),
    "Sign": lambda x: cellwise(formulas.sign, x),
}


@lowers(*_ROUNDINGS)
def rounding(op: Op) -> Value:
    if op[0].dtype not in FLOATS and op.type != "Sign":
        return op[0]
    return elementwise(lambda x: _ROUNDINGS[op.type](to_last_bit(x, op[0].dtype)), op[0])
