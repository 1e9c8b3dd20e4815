"""Trying drawn rows on a Program, to see which it refuses and what they reach. TensorFlow still judges the answers."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tf2rank.agreement.sample import Sample
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES, Column, lengths_of, rows_of_items
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Interface, Step
from tf2rank.encoding.steps import run, steps_below
from tf2rank.errors import InexactInput, InputError
from tf2rank.evaluator import Plan
from tf2rank.ir.nodes import Input, Node, Side
from tf2rank.ir.program import Limit, Program
from tf2rank.ir.tensor import Array, MappedRows, Rows
from tf2rank.ir.walk import postorder

Source = Node | Step

_CELLS_AT_ONCE, _FEWEST_ROWS, _MOST_ROWS = 1 << 23, 32, 4096


class Refusal(NamedTuple):
    message: str
    limit: Limit | None  # None if TensorFlow refuses the row too


class Cells(NamedTuple):
    """A value for many rows: one block of cells for each row, or for each item of its list."""

    rows: Array
    values: Array  # (blocks, cells)


class Frame:
    """What a Program computes for some rows."""

    def __init__(self, trial: "Trial", sample: Sample, batch: Batch, values: dict[Node, Rows]) -> None:
        self.sample, self.count = sample, sample.count
        self._trial, self._batch, self._values = trial, batch, values
        self._all_rows = np.arange(sample.count)

    def cells(self, source: Source) -> Cells:
        if isinstance(source, Step):
            column = self._column(source).with_row_count(self.count)
            return Cells(self._all_rows if column.splits is None else rows_of_items(column.splits), column.values)
        value = self._values[source]
        if isinstance(value, MappedRows):
            return Cells(value.rows, value.cells.reshape(len(value.rows), source.type.block_size))
        cells = value.reshape(len(value), -1)
        return Cells(self._all_rows, cells if len(cells) == self.count else cells.repeat(self.count, axis=0))

    @cached_property
    def failed_checks(self) -> dict[int, Refusal]:
        found: dict[int, Refusal] = {}
        for message, check in reversed(self._trial.program.checks.items()) if self.count else ():
            refusal = Refusal(message, self._trial.program.limits.get(message))
            found.update(dict.fromkeys(np.flatnonzero(self.cells(check).values == 0).tolist(), refusal))
        return dict(sorted(found.items()))

    def outputs(self) -> dict[str, Array]:
        """With the rows along the first axis, or nothing if they do not decode. It needs the results' values."""
        is_refused = np.isin(self._all_rows, list(self.failed_checks))[:, None]
        results = {
            name: np.where(is_refused, 0, self.cells(node).values).reshape(self.count, *node.type.shape)
            for name, node in self._trial.program.results.items()
        }
        try:
            return self._trial.encoder.outputs_by_row(self._batch, results)
        except InputError:
            return {}

    def longest_lists(self) -> Array:
        splits = [column.splits for column in self._batch.columns.values() if column.splits is not None]
        lengths = [np.broadcast_to(lengths_of(one), self.count) for one in splits]
        return np.asarray(np.max([np.zeros(self.count, np.intp), *lengths], axis=0))

    def _column(self, step: Step) -> Column:
        """The fields have been encoded. A step that only an output reads has not."""
        known = self._batch.columns
        for below in steps_below([step], known):
            if below.op == "feature":
                known[below] = self._batch.features[below.options["name"]]
            elif below.op == "result":
                cells = self.cells(self._trial.program.results[below.options["name"]]).values
                known[below] = Column(np.nan_to_num(cells).astype(DTYPES[below.dtype]))
        if step not in known:
            try:
                known[step] = run(step, known)
            except InputError:
                known[step] = Column(np.empty((0, step.width), DTYPES[step.dtype]), np.zeros(2, np.intp))
        return known[step]


class Trial:
    def __init__(self, program: Program, interface: Interface, max_list_length: int) -> None:
        self.program, self.interface, self.max_list_length = program, interface, max_list_length
        self.encoder = Encoder(interface, program.precomputed)
        self.output_nodes = [*program.results.values(), *program.precomputed.values(), *filter(None, [program.score])]
        self.order = postorder(self.output_nodes)
        self.undefined: dict[
            str, None
        ] = {}  # why rows that TensorFlow takes were left out, where that is worth telling
        self._fields = {field.name: field for field in interface.fields}
        self._plan = lru_cache(maxsize=4)(Plan)
        self._steps: dict[Source, frozenset[Step]] = {}
        self._widest = max((node.type.block_size for node in self.order if _is_materialised(node)), default=1)

    def reads_like(self, other: Interface) -> bool:
        """Whether the same rows fit both."""
        ours, theirs = (
            {f.name: (f.dtype, f.shape, f.is_list) for f in one.features} for one in (self.interface, other)
        )
        return ours == theirs

    def rows_at_once(self, nodes: Sequence[Node] = ()) -> int:
        cells = self._widest + sum(node.type.block_size for node in nodes) // 4
        return min(max(_CELLS_AT_ONCE // cells, _FEWEST_ROWS), _MOST_ROWS)

    def frame(self, sample: Sample, nodes: Iterable[Node] = ()) -> Frame:
        """With the values of the nodes and of the checks. It raises an InputError if the encoder refuses a row."""
        roots = tuple(dict.fromkeys([*nodes, *self.program.checks.values()]))
        batch = sample.batch(self.interface.features)
        values = self._plan(roots)(self.encoder.fields(batch, list(self._fields)))
        return Frame(self, sample, batch, dict(zip(roots, values, strict=True)))

    def unencodable(self, sample: Sample) -> dict[int, Refusal]:
        """The rows that the encoder refuses, found by halving."""
        found: dict[int, Refusal] = {}
        waiting = [np.arange(sample.count)] if sample.count else []
        while waiting:
            part = waiting.pop()
            try:
                self.encoder.fields(sample.take(part).batch(self.interface.features), list(self._fields))
            except InputError as error:
                if len(part) == 1:
                    found[int(part[0])] = Refusal(
                        str(error), Limit.INEXACT if isinstance(error, InexactInput) else None
                    )
                else:
                    waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
        return found

    def encodable_frame(self, sample: Sample, nodes: Iterable[Node] = ()) -> tuple[Frame, Array, dict[int, Refusal]]:
        """The frame of the rows that can be encoded, their places in the sample, and the reason for each other row."""
        nodes = tuple(nodes)
        try:
            return self.frame(sample, nodes), np.arange(sample.count), {}
        except InputError:
            refused = self.unencodable(sample)
        kept = np.setdiff1d(np.arange(sample.count), list(refused))
        if not kept.size:
            return Frame(self, sample.take(kept), Batch(0, {}), {}), kept, refused
        return self.frame(sample.take(kept), nodes), kept, refused

    def refused(self, sample: Sample) -> dict[int, Refusal]:
        """The rows that the model refuses, each with the reason."""
        if not sample.count:
            return {}
        frame, places, found = self.encodable_frame(sample)
        found.update({int(places[row]): why for row, why in frame.failed_checks.items()})
        return dict(sorted(found.items()))

    def accepted(self, sample: Sample) -> Sample:
        return sample.without(self.refused(sample))

    def beyond_our_limits(self, sample: Sample, refused: dict[int, Refusal]) -> list[int]:
        """Those of the refused rows that TensorFlow is not expected to refuse. A list must really be past the cap."""
        found = [row for row, why in refused.items() if why.limit in (Limit.BATCH, Limit.INEXACT)]
        self.undefined.update({why.message: None for why in refused.values() if why.limit == Limit.BATCH})
        if capped := [row for row, why in refused.items() if why.limit == Limit.LIST_LENGTH]:
            frame, places, _ = self.encodable_frame(sample.take(capped))
            within = places[frame.longest_lists() <= self.max_list_length]
            found += np.delete(capped, within).tolist()
        return found

    def within_our_limits(self, sample: Sample) -> Sample:
        return sample.without(self.beyond_our_limits(sample, self.refused(sample)))

    def finite(self, sample: Sample) -> Sample:
        """The accepted rows on which no result overflows. Where one does, floats and doubles part by design."""
        kept = [sample.first(0)]
        for part in self.accepted(sample).parts(self.rows_at_once()):
            frame = self.frame(part, self.program.results.values())
            cells = [frame.cells(node) for node in self.program.results.values()]
            kept.append(part.without(row for one in cells for row in one.rows[~np.isfinite(one.values).all(axis=1)]))
        return Sample.joined(kept)

    def capped_features(self) -> frozenset[str]:
        checks, limits = self.program.checks, self.program.limits
        return self.features_behind(*(checks[key] for key in checks if limits.get(key) == Limit.LIST_LENGTH))

    def features_behind(self, *sources: Source) -> frozenset[str]:
        steps = (step for source in sources for step in self.steps_behind(source))
        return frozenset(step.options["name"] for step in steps if step.op == "feature")

    def steps_behind(self, source: Source) -> frozenset[Step]:
        """All steps of the encoder that a value depends on."""
        known, waiting = self._steps, [source]
        while waiting:
            operands = self._operands(top := waiting[-1])
            if missing := [operand for operand in operands if operand not in known]:
                waiting += missing
                continue
            waiting.pop()
            sets = [known[operand] for operand in operands] + ([frozenset([top])] if isinstance(top, Step) else [])
            largest = max(sets, key=len, default=frozenset())
            known[top] = largest if all(one <= largest for one in sets) else largest.union(*sets)
        return known[source]

    def nodes_behind(self, source: Source) -> list[Node]:
        """Those that a frame must have for the source to be read from it."""
        if isinstance(source, Node):
            return [source]
        return [self.program.results[step.options["name"]] for step in steps_below([source]) if step.op == "result"]

    def _operands(self, source: Source) -> Sequence[Source]:
        if isinstance(source, Input):
            return [self._fields[source.name].step]
        if isinstance(source, Step) and source.op in ("result", "precomputed"):
            return [
                (self.program.results if source.op == "result" else self.program.precomputed)[source.options["name"]]
            ]
        return source.operands


def _is_materialised(node: Node) -> bool:
    """A product with weights is summed without being built."""
    return node.side != Side.CONSTANT and getattr(node, "function", None) != "*"
