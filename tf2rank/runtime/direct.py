"""Hands a caller's arrays straight to machine code, where the encoder would do nothing to them but change their dtype
or look them up as labels.

The encoder stays the judge of what is valid. It sees each layout (names, dtypes and shapes) once, and a function is
compiled for that layout. Whatever such a function turns down, the caller sends the general way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tf2rank.encoding.arrays import flat_array
from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.interface import Field, Interface
from tf2rank.errors import Error
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Array
from tf2rank.machine.target import KINDS
from tf2rank.runtime.blocks.recipes import LabelPlace
from tf2rank.runtime.native import ROWS, Argument, NativeFunction, Result, Signature, compile_function
from tf2rank.runtime.plan import CompiledPlan
from tf2rank.runtime.stages import Engine

_Layout: TypeAlias = tuple[Argument, ...]

_MOST_LAYOUTS = 16
_EXACT_IN_DOUBLE = 2.0**53
_DTYPE_NAMES = {
    np.dtype(name).char: name for name in (*KINDS, "object")
}  # strings may come along if nothing reads them


def _declines(*_: object) -> None:
    return None


def direct_for(
    plan: CompiledPlan,
    interface: Interface,
    results: Sequence[Result],
    checks: Sequence[ir.Node],
    validate: Callable[..., object],
) -> Direct | None:
    """None unless the plan is all machine code, and reads only features as they are."""
    fields = {field.name: field for field in interface.fields}
    read = {node: fields[node.field if isinstance(node, LabelPlace) else node.name] for node in plan.inputs}
    is_compiled = all(stage.engine == Engine.MACHINE_CODE or not stage.given for stage in plan.stages)
    is_plain = all(not node.type.mapped and field.step.op == "feature" for node, field in read.items())
    if not (is_compiled and is_plain and results and all(result.dtype in KINDS for result in results)):
        return None
    dtypes = {feature.name: feature.dtype for feature in interface.features}
    return Direct(read, dtypes, results, checks, validate, plan.threads)


@dataclass(eq=False)
class Direct:
    """Its functions take dicts: the last has an entry for each row, and any before it hold one value for all rows."""

    fields: Mapping[ir.Input, Field]
    feature_dtypes: Mapping[str, str]
    results: Sequence[Result]
    checks: Sequence[ir.Node]
    validate: Callable[..., object]  # takes the same dicts, and raises an Error unless they are right
    threads: int

    def __post_init__(self) -> None:
        self.latest: NativeFunction = _declines  # the one to try first
        self._functions: dict[_Layout, NativeFunction] = {}

    def with_other_layout(self, *dicts: Mapping[str, Any]) -> list[Array] | None:
        if (arrays := self._from_lists(dicts)) is not None:
            dicts = arrays
            if results := self.latest(*dicts):
                return results
        layout = self._layout(dicts)
        if not layout:
            return None
        if layout not in self._functions:
            if len(self._functions) >= _MOST_LAYOUTS:
                return None
            try:
                self.validate(*dicts[:-1], {name: rows[:1] for name, rows in dicts[-1].items()})
            except Error:
                return None
            self._functions[layout] = self._compile(layout, len(dicts))
        function = self._functions[layout]
        if function is _declines or function is self.latest:  # the latest has just been tried
            return None
        self.latest = function
        return function(*dicts)

    def _from_lists(self, dicts: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], ...] | None:
        """With arrays for flat lists and for a query's single values. None if there are none, or if one will not do."""
        converted, is_changed = tuple(dict(values) for values in dicts if type(values) is dict), False
        for holder, values in enumerate(converted if len(converted) == len(dicts) else ()):
            has_rows = holder == len(dicts) - 1
            for name, value in values.items():
                if type(value) is list or (type(value) in (str, bytes, int, float) and not has_rows):
                    dtype, is_list = self.feature_dtypes.get(name), type(value) is list
                    array = flat_array(value if is_list else [value], DTYPES[dtype]) if dtype else None
                    if array is None:
                        return None
                    values[name], is_changed = array if is_list else array.reshape(()), True
        return converted if is_changed else None

    def _layout(self, dicts: Sequence[Mapping[str, Any]]) -> _Layout | None:
        arguments = []
        for holder, values in enumerate(dicts):
            if type(values) is not dict:
                return None
            has_rows = holder == len(dicts) - 1
            for name, value in values.items():
                if type(name) is not str or not (type(value) is np.ndarray or isinstance(value, np.generic)):
                    return None
                dtype = _DTYPE_NAMES.get(value.dtype.char)
                if dtype is None or not value.flags.c_contiguous or (has_rows and not value.ndim):
                    return None
                shape = (ROWS, *value.shape[1:]) if has_rows else value.shape
                rounds = self.feature_dtypes.get(name) == "float32"
                arguments.append(Argument(holder, name, dtype, shape, rounds))
        return tuple(sorted(arguments))

    def _compile(self, layout: _Layout, holders: int) -> NativeFunction:
        arguments = {argument.key: argument for argument in layout}
        sources: dict[ir.Node, Argument] = {}
        requirements = list(self.checks)
        labels: list[tuple[Argument, LabelPlace]] = []
        for node, field in self.fields.items():
            argument = arguments.get(field.step.options["name"])
            if argument is None or not _fits(argument, field):
                return _declines
            if isinstance(node, LabelPlace):
                labels.append((argument, node))
                sources[node] = Argument(argument.holder, node, "float64", argument.shape)
                continue
            sources[node] = argument
            if limit := _limit(argument, field):
                requirements.append(ir.Reduce(ir.Call("fabs", node), "max") < limit)
        if not all(
            _converts(arguments[name].dtype, dtype) for name, dtype in self.feature_dtypes.items() if name in arguments
        ):
            return _declines
        strings = {name for name, dtype in self.feature_dtypes.items() if dtype == "string" and name in arguments}
        if strings - {argument.key for argument, _ in labels}:  # nothing would check that they are strings
            return _declines
        signature = Signature(
            [*layout, *(sources[node] for _, node in labels)], sources, self.results, requirements, holders
        )
        function = compile_function(signature, self.threads)
        return _with_labels(function, labels) if labels else function


def _with_labels(function: NativeFunction, labels: Sequence[tuple[Argument, LabelPlace]]) -> NativeFunction:
    """Adds the places of the labels to the dicts. The function then checks their shapes with all the others."""
    finders = [
        (given.holder, given.key, np.dtype(given.dtype), node, node.numbering.find_given) for given, node in labels
    ]

    def call(*dicts: Any) -> list[Array] | None:
        if any(type(values) is not dict for values in dicts):
            return None
        copies = list(map(dict, dicts))
        for holder, name, dtype, node, find in finders:
            values: Any = copies[holder].get(name)
            if not (type(values) is np.ndarray or type(values) is dtype.type) or values.dtype is not dtype:
                return None
            copies[holder][node] = places = find(values)
            if places is None:
                return None
        return function(*copies)

    return call


def _converts(given: str, wanted: str) -> bool:
    """Whether the encoder's conversion is a plain cast."""
    widens = wanted in ("float32", "float64") or (given, wanted) == ("int32", "int64")
    return (given, wanted) == ("object", "string") or (given in KINDS and (given == wanted or widens))


def _fits(argument: Argument, field: Field) -> bool:
    per_row = argument.shape[:1] == (ROWS,)
    cells = math.prod(argument.shape[1:] if per_row else argument.shape)
    return cells == field.type.block_size and not (per_row and field.same_in_all_rows)


def _limit(argument: Argument, field: Field) -> float | None:
    """The size from which the encoder has to look at a value, because it may refuse it."""
    if argument.dtype == "float64" and argument.rounded_to_float:
        return math.inf
    if argument.dtype == field.step.dtype == "int64" and not field.approximate:
        return _EXACT_IN_DOUBLE
    return None
