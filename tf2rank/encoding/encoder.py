"""The way from a caller's inputs to the Program's fields, and from its results to the signature's outputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES, Column
from tf2rank.encoding.forms import former
from tf2rank.encoding.interface import Field, Form, Interface, Step, is_listwise
from tf2rank.encoding.outputs import Arranger
from tf2rank.encoding.reading import Reader, has_rows_first
from tf2rank.encoding.schedules import Schedule, schedule_of
from tf2rank.encoding.steps import compute_of, steps_below
from tf2rank.encoding.steps.kinds import Compute
from tf2rank.errors import InexactInput, InputError, PackageError
from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.tensor import Array, Rows
from tf2rank.ir.walk import inputs_of

__all__ = ["Batch", "Encoder"]

_IN_EVERY_DTYPE = 127
_NO_RESULTS: Mapping[str, Array] = {}


class Encoder:
    """Safe to share between threads: all that a call changes is in its Batch.

    Two facts let a caller go around it. `plain` names the feature behind each field if every field is just a float
    input of shape [batch, ...] with the field's dtype. `plain_outputs` names the result behind each output if every
    output is just a result of shape [batch, ...]. Otherwise they are None.
    """

    def __init__(
        self, interface: Interface, precomputed: Mapping[str, Node] | None = None, compiled: bool = False
    ) -> None:
        self.interface = interface
        self._is_compiled = compiled
        self._compute_of: Callable[[Step], Compute | None] = compute_of
        if compiled:
            from tf2rank.encoding.compiled.steps import compiled_compute_of

            self._compute_of = compiled_compute_of
        self._precomputed = dict(precomputed or {})
        self._reader = Reader(interface, compiled)
        self._fields = {field.name: field for field in interface.fields}
        self._formers = {field.name: (field.step, former(field)) for field in interface.fields}
        self._schedules: dict[tuple[str, ...], Schedule] = {}
        self._precomputers = {
            step: self._precomputer(step)
            for step in steps_below(field.step for field in interface.fields)
            if step.op == "precomputed"
        }
        self._need_no_cycle()
        self._shared = [field for field in interface.fields if field.same_in_all_rows]
        self._shared_schedule = schedule_of([field.step for field in self._shared])

        listwise = is_listwise(interface)
        self._outputs = [(output.name, output.step, Arranger(output, listwise)) for output in interface.outputs]
        computed = [step for _, step, _ in self._outputs if not _is_float_result(step)]
        self._output_schedule = schedule_of(computed, self._compute_of)
        results = [step for step in steps_below(output.step for output in interface.outputs) if step.op == "result"]
        self.result_widths = {step.options["name"]: step.width for step in results}  # what `outputs` must be given
        self.plain = None if listwise else _plain_fields(interface)
        are_plain = all(_is_float_result(step) and arranger.has_rows_first for _, step, arranger in self._outputs)
        self.plain_outputs = {name: step.options["name"] for name, step, _ in self._outputs} if are_plain else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.interface, self._precomputed, self._is_compiled)

    def compiled(self) -> Encoder:
        """One that gives the same, but parses, hashes and looks up in machine code."""
        return self if self._is_compiled else Encoder(self.interface, self._precomputed, compiled=True)

    def rows_of(self, rows: Any) -> Mapping[str, Any]:
        """A dict, DataFrame or Arrow table of features as a dict of sequences, in which only None is absent.

        A table's other columns are left out. The `read` methods need none of these three; other readers of rows do.
        """
        return self._reader.rows_of(rows)

    def inputs_of(self, inputs: Any) -> Mapping[str, Any]:
        """What `read` takes, as a dict. A table's columns get the signature's shapes."""
        return self._reader.inputs_of(inputs)

    def ranking_of(self, query: Any, documents: Any) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """What `read_ranking` takes, as dicts."""
        return self._reader.ranking_of(query, documents)

    def read(self, inputs: Mapping[str, Any]) -> Batch:
        """Inputs as the signature takes them or, in place of its records, plain features with one entry a row."""
        batch = self._reader.read(inputs)
        if self._shared and batch.row_count > 1:
            self._run(self._shared_schedule, batch, _NO_RESULTS)
            for field in self._shared:
                _need_same_in_all_rows(field, batch.columns[field.step])
        return batch

    def read_rows(
        self, features: Mapping[str, Any], only: Side | None = None, needed: Collection[str] | None = None
    ) -> Batch:
        """Plain features with one entry for each query-document pair; None is absent.

        `only` reads one side's features. Those that are not `needed` may be left out.
        """
        return self._reader.read_rows(features, only, needed)

    def read_ranking(self, query: Mapping[str, Any], documents: Mapping[str, Any]) -> Batch:
        """One query without a batch axis, and its documents. The query's features override those in records."""
        return self._reader.read_ranking(query, documents)

    def fields(self, batch: Batch, names: Sequence[str]) -> dict[str, Rows]:
        """The value of each named field: for every row of the batch, or one for them all."""
        self.compute(batch, names)
        values = {}
        for name in names:
            step, form = self._formers[name]
            values[name] = form(batch.columns[step])
        return values

    def compute(self, batch: Batch, names: Sequence[str]) -> None:
        """Put the steps of the named fields among the batch's columns."""
        key = tuple(names)
        schedule = self._schedules.get(key)
        if schedule is None:
            schedule = self._schedules[key] = schedule_of([self._fields[name].step for name in key], self._compute_of)
        self._run(schedule, batch, _NO_RESULTS)

    def outputs(self, batch: Batch, results: Mapping[str, Array]) -> dict[str, Array]:
        """The signature's outputs, with TensorFlow's shapes and dtypes. A result has shape (1 or rows, ...)."""
        return self._arranged(batch, results, Arranger.as_tensorflow)

    def outputs_by_row(self, batch: Batch, results: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs with the rows along their first axis, whatever TensorFlow's layout."""
        return self._arranged(batch, results, Arranger.by_row)

    def as_signature(self, features: Mapping[str, Any], list_length: int | None = None) -> dict[str, Any]:
        """What TensorFlow's signature takes for these rows: the inverse of `read`.

        A listwise model's rows form lists of `list_length`, or one list. A sparse input comes as a tuple
        (indices, values, dense_shape), a ragged one as nested lists.
        """
        from tf2rank.encoding.signature import as_signature

        features = self.rows_of(features)
        return as_signature(self.interface, features, self.read_rows(features), list_length)

    def _arranged(
        self, batch: Batch, results: Mapping[str, Array], arrange: Callable[[Arranger, Array, Batch], Array]
    ) -> dict[str, Array]:
        columns = batch.columns
        if self._output_schedule:
            # What is made from results is not kept in the batch, which may be used again with other results.
            scratch = Batch(batch.row_count, batch.features)
            columns = scratch.columns = dict(columns)
            self._run(self._output_schedule, scratch, results)
        outputs = {}
        for name, step, arranger in self._outputs:
            values = columns[step].values if step in columns else results[step.options["name"]]
            outputs[name] = arrange(arranger, values, batch)
        return outputs

    def _run(self, schedule: Schedule, batch: Batch, results: Mapping[str, Array]) -> None:
        columns, features = batch.columns, batch.features
        for step, compute, operands in schedule:
            if step in columns:
                continue
            if compute is None:
                given = features.get(step.options["name"]) if step.op == "feature" else None
                columns[step] = given or self._from_outside(step, batch, results)
            elif len(operands) == 1:
                columns[step] = compute(columns[operands[0]])
            else:
                columns[step] = compute(*map(columns.__getitem__, operands))

    def _from_outside(self, step: Step, batch: Batch, results: Mapping[str, Array]) -> Column:
        name = step.options["name"]
        if step.op == "feature":
            raise InputError(f"missing {name!r}, which the model needs")
        if step.op == "result":
            values = results[name]
        else:
            if step not in self._precomputers:
                self._precomputers[step] = self._precomputer(step)
            names, evaluate = self._precomputers[step]
            values = evaluate(self.fields(batch, names))
        if values.size == 1 and 0 <= values.item() <= _IN_EVERY_DTYPE:
            return Column(values.astype(DTYPES[step.dtype]).reshape(1, 1))
        with np.errstate(all="ignore"):
            cells = values.astype(DTYPES[step.dtype], copy=False)
        if step.dtype in ("int64", "uint64") and values.dtype.kind == "f":
            cells = _as_exact(name, values, cells)
        return Column(cells.reshape(len(values), step.width))

    def _precomputer(self, step: Step) -> tuple[tuple[str, ...], Callable[[Mapping[str, Rows]], Array]]:
        """The fields that a precomputed value reads, and the function from them to it."""
        name = step.options["name"]
        node = self._precomputed.get(name)
        if node is None or node.type.mapped or node.type.block_size != step.width:
            raise PackageError(f"the precomputed value {name!r} is missing or of another size; convert the model again")
        names = tuple(inputs_of([node]))
        if not set(names) <= set(self._fields):
            raise PackageError(f"the precomputed value {name!r} reads an unknown field; convert the model again")

        @cache
        def plan() -> Callable[[Mapping[str, Rows]], list[Rows]]:
            from tf2rank.evaluator import Plan

            return Plan([node])

        return names, lambda fields: np.asarray(plan()(fields)[0])

    def _need_no_cycle(self) -> None:
        waiting = {
            step: set(steps_below(self._fields[name].step for name in names))
            for step, (names, _) in self._precomputers.items()
        }
        while waiting:
            blocked = {step: below for step, below in waiting.items() if not below.isdisjoint(waiting)}
            if len(blocked) == len(waiting):
                raise PackageError("a precomputed value depends on itself; convert the model again")
            waiting = blocked


def _as_exact(name: str, doubles: Array, integers: Array) -> Array:
    """Past 2^53 a double may have lost bits. The type's own ends are taken as meant, as for an empty list's minimum."""
    sizes = np.abs(doubles)
    if sizes.max(initial=0) < 2.0**53:
        return integers
    limits = np.iinfo(integers.dtype)
    if (doubtful := (sizes >= 2.0**53) & (sizes < float(limits.max))).any():
        raise InexactInput(
            f"the model computes {doubles[doubtful][0]:.0f} for {name!r}, but Vespa is exact only to 2^53"
        )
    integers[doubles == float(limits.max)] = limits.max
    return integers


def _is_float_result(step: Step) -> bool:
    return step.op == "result" and step.dtype in ("float32", "float64")


def _plain_fields(interface: Interface) -> dict[str, str] | None:
    direct = {given.name for given in interface.inputs if has_rows_first(given)}
    plain = {
        field.name: field.step.options["name"]
        for field in interface.fields
        if field.form is Form.DENSE
        and field.step.op == "feature"
        and field.step.options["name"] in direct
        and DTYPES[field.step.dtype] == field.type.dtype
        and not field.same_in_all_rows
    }
    return plain if len(plain) == len(interface.fields) else None


def _need_same_in_all_rows(field: Field, column: Column) -> None:
    first = column.take_rows(np.zeros(column.row_count, np.intp))
    same_lengths = np.array_equal(first.flat()[1], column.flat()[1])
    if not same_lengths or not np.array_equal(first.values, column.values, equal_nan=first.values.dtype.kind == "f"):
        raise InputError(
            f"the model reads {field.raw or field.name!r} from the first row only, but the rows differ in it; "
            "score each query's rows in a call of their own"
        )
