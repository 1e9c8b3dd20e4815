"""Steps that Vespa can do by itself after all: those that are a table of one string or id."""

from dataclasses import dataclass

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir.dtypes import FLOATS, numpy_dtype
from tf2rank.ir.tensor import Array


@dataclass(frozen=True)
class Tabulation:
    """A step's value is `values[i]` where the key is `keys[i]`, and `default` for every other key."""

    key: Step
    keys: Array
    values: Array
    default: Array


def tabulate(step: Step) -> Tabulation | None:
    key = key_of(step)
    if key is None:
        return None
    readers = _readers(step, key)
    listed = [_keys_told_apart(reader, key) for reader in readers]
    keys = listed[0] if len(listed) == 1 else np.concatenate(listed)
    distinct = dict.fromkeys(keys.tolist())
    probes = np.array([*distinct, _other_than(distinct, key.dtype)], numpy_dtype(key.dtype))
    column = steps.Column(probes.reshape(-1, 1), np.array([0, len(probes)]) if key.is_list else None)
    values = steps.run(step, {key: column}).values.ravel()
    differs = values[:-1] != values[-1]
    return Tabulation(key, probes[:-1][differs], values[:-1][differs], values[-1, ...])


def _is_single_constant(step: Step) -> bool:
    return step.op == "constant" and step.width == 1


def _readers(step: Step, key: Step) -> list[Step]:
    return [below for below in steps.steps_below([step], known=[key]) if key in below.operands]


def key_of(step: Step) -> Step | None:
    """The string or id that the step sees only through vocabularies and comparisons with constants, if there is one."""
    keys: dict[Step, Step | None] = {}
    for below in steps.steps_below([step]):
        varying = [operand for operand in below.operands if not _is_single_constant(operand)]
        inherited = {keys[operand] for operand in varying}
        if len(inherited) == 1 and None not in inherited and steps.is_pointwise(below.op):
            keys[below] = inherited.pop()
        elif len(varying) == 1 and below.op in ("lookup", "equal", "not_equal"):
            keys[below] = varying[0]
        else:
            keys[below] = None
    key = keys[step]
    if key is None or key.dtype in FLOATS or key.dtype == "bool":
        return None
    # Without a vocabulary, comparing numbers is quicker than a table.
    return key if key.dtype == "string" or any(reader.op == "lookup" for reader in _readers(step, key)) else None


def _keys_told_apart(reader: Step, key: Step) -> Array:
    constant = next((operand for operand in reader.operands if operand is not key), None)
    return np.asarray(reader.options["keys"] if constant is None else constant.options["values"])


def _other_than(keys: dict[object, None], dtype: str) -> object:
    candidates = (b"%d" % number if dtype == "string" else number for number in range(len(keys) + 1))
    return next(candidate for candidate in candidates if candidate not in keys)
