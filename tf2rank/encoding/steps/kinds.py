"""The table of step kinds, and the checks that their definitions share.

A kind is one function of a step's operands and options. It checks them, and returns the layout of the result
together with the function that computes it. Whatever can be worked out ahead of a call is worked out there.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tf2rank.encoding.column import DTYPES, OBJECT, Column, common_row_count, lengths_of
from tf2rank.encoding.interface import Step
from tf2rank.errors import ConversionError, InputError
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_COMPUTED_CELLS

Compute: TypeAlias = Callable[..., Column]  # of the operands' columns
Text: TypeAlias = str | bytes


class Prepared(NamedTuple):
    dtype: str
    width: int
    is_list: bool
    compute: Compute | None  # None for a step whose values come from outside


class Kind(NamedTuple):
    prepare: Callable[..., Prepared]
    is_pointwise: bool


KINDS: dict[str, Kind] = {}
_Prepare = TypeVar("_Prepare", bound=Callable[..., Prepared])


def kind(op: str, *, pointwise: bool = False) -> Callable[[_Prepare], _Prepare]:
    def register(prepare: _Prepare) -> _Prepare:
        KINDS[op] = Kind(prepare, pointwise)
        return prepare

    return register


def need(condition: object, complaint: str) -> None:
    if not condition:
        raise ConversionError(complaint)


def need_dtype(step: Step, *dtypes: str) -> None:
    need(step.dtype in dtypes, f"it takes {' or '.join(dtypes)}, not {step.dtype}")


def need_single_values(step: Step) -> None:
    need(step.is_list and step.width == 1, "it takes a list of single values")


def shared_dtype(steps: Sequence[Step]) -> str:
    dtypes = sorted({step.dtype for step in steps})
    need(len(dtypes) == 1, f"its operands must have one dtype, not {dtypes}")
    return dtypes[0]


def whole(value: object, option: str, low: int = 0, high: int = MAX_COMPUTED_CELLS) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= int(value) <= high:
        raise ConversionError(f"{option} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def one_of(value: object, option: str, choices: Collection[str]) -> str:
    name = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(name, str) or name not in choices:
        raise ConversionError(f"{option} must be one of {list(choices)}, not {value!r}")
    return name


def as_bytes(value: object, option: str) -> bytes:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if not isinstance(value, bytes):
        raise ConversionError(f"{option} must be a string, not {value!r}")
    return bytes(value)


def dtype_of(values: object, option: str) -> str:
    """The dtype of an option that must be an array of one axis."""
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        raise ConversionError(f"{option} must be an array with one axis")
    if values.dtype != OBJECT:
        return one_of(values.dtype.name, f"the dtype of {option}", DTYPES)
    need(set(map(type, values.tolist())) <= {bytes}, f"the strings in {option} must be bytes")
    return "string"


def single_value(value: Any, option: str, dtype: str) -> Array:
    """An option that holds one value, as an array without axes."""
    if dtype == "string":
        return np.array(as_bytes(value, option), OBJECT)
    return np.array(value, DTYPES[dtype]).reshape(())


def pointwise(dtype: str, function: Callable[..., Array], *operands: Step) -> Prepared:
    """A step that applies a broadcasting function of arrays to its operands' values."""
    need(operands, "it needs an operand")
    widths = {operand.width for operand in operands} - {1}
    need(len(widths) <= 1, f"the widths {sorted(widths)} do not broadcast")
    is_list = any(operand.is_list for operand in operands)
    first_list = [operand.is_list for operand in operands].index(is_list)

    def of_one(column: Column) -> Column:
        return Column(function(column.values), column.splits)

    def of_fixed(*columns: Column) -> Column:
        return Column(function(*[column.values for column in columns]))

    def of_lists(*columns: Column) -> Column:
        splits = columns[first_list].splits
        arrays: list[Array] = []
        for column in columns:
            if column.splits is not splits and (column.splits is not None or len(column.values) != 1):
                arrays, splits = _item_by_item(columns)
                break
            arrays.append(column.values)
        return Column(function(*arrays), splits)

    compute: Compute = of_fixed
    if len(operands) == 1:
        compute = of_one
    elif is_list:
        compute = of_lists
    return Prepared(dtype, max(widths, default=1), is_list, compute)


def _item_by_item(columns: Sequence[Column]) -> tuple[list[Array], Array]:
    """The columns' values, with those of fixed columns repeated for each item of the lists."""
    row_count = common_row_count(columns)
    columns = [column if column.splits is None else column.with_row_count(row_count) for column in columns]
    splits, *others = [column.splits for column in columns if column.splits is not None]
    for other in others:
        need_equal_splits(splits, other)
    arrays = []
    for column in columns:
        fits = column.splits is not None or len(column.values) == 1
        arrays.append(column.values if fits else column.values.repeat(lengths_of(splits), axis=0))
    return arrays, splits


def need_equal_splits(left: Array, right: Array) -> None:
    if left is not right and left.tolist() != right.tolist():
        row = int(np.argmax(left != right)) - 1
        raise InputError(
            f"in row {row}, the model pairs a list of {lengths_of(left)[row]} items with one of "
            f"{lengths_of(right)[row]}; "
            "give lists that belong together, such as ids and their weights, the same length"
        )
