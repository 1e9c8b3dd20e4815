"""One call of the signature, which both sides are given alike, and parts of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf2rank.encoding.column import Column, splits_of
from tf2rank.encoding.interface import SignatureInput
from tf2rank.errors import Error, FailedCheck
from tf2rank.ir.tensor import Array


@dataclass(frozen=True, eq=False)
class Call:
    """Inputs as the signature takes them. An entry of the batch is one row or, in a listwise model, a list of rows."""

    signature: Sequence[SignatureInput]
    batch_size: int | None  # if the signature fixes it
    inputs: dict[str, Any]
    sizes: Array  # of each entry
    numbers: Array  # of each row in its file, from 0
    counted: Array  # False for a row that only fills up a batch or list
    query_ids: Array | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, entries: Sequence[int]) -> Call:
        """These entries, filled up to a fixed batch size. One alone is doubled, as models often squeeze it away."""
        count = self.batch_size or max(len(entries), 2)
        return self._take(np.array([*entries, *[entries[-1]] * (count - len(entries))]), len(entries))

    def alone(self, entry: int) -> dict[str, Any]:
        return self._take(np.array([entry]), 1).inputs

    def rows_of(self, entry: int) -> Array:
        """The numbers of an entry's counted rows."""
        start, end = splits_of(self.sizes)[entry : entry + 2]
        return np.asarray(self.numbers[start:end][self.counted[start:end]])

    def failing(self, run: Callable[[Call], object], error_class: type[Error]) -> dict[int, str]:
        """The entries on which `run` raises, each with the message, found by halving."""
        found, waiting = {}, [list(range(len(self)))]
        while waiting:
            entries = waiting.pop()
            try:
                run(self if len(entries) == len(self) else self.take(entries))
            except error_class as error:
                if len(entries) == 1:
                    found[entries[0]] = error.reason if isinstance(error, FailedCheck) else str(error)
                else:
                    waiting += [entries[len(entries) // 2 :], entries[: len(entries) // 2]]
        return found

    def _is_for_all(self, given: SignatureInput, value: Any) -> bool:
        """A query's one row, which the model broadcasts."""
        return len(self) > 1 and not given.composite and given.shape[:1] == ("batch",) and len(value) == 1

    def _take(self, entries: Array, counted_entries: int) -> Call:
        column = Column(np.arange(len(self.numbers)), splits_of(self.sizes)).take_rows(entries)
        rows, sizes = column.values, self.sizes[entries]
        given = {given.name: given for given in self.signature}
        inputs = {
            name: value if self._is_for_all(given[name], value) else _take_entries(given[name], value, entries)
            for name, value in self.inputs.items()
        }
        counted = self.counted[rows] & (np.arange(len(entries)) < counted_entries).repeat(sizes)
        query_ids = None if self.query_ids is None else self.query_ids[rows]
        return Call(self.signature, self.batch_size, inputs, sizes, self.numbers[rows], counted, query_ids)


def _take_entries(given: SignatureInput, value: Any, entries: Array) -> Any:
    if "batch" not in given.shape:
        return value
    if given.composite == "ragged":
        return [value[entry] for entry in entries]
    if given.composite is None:
        return np.take(value, entries, given.shape.index("batch"))
    indices, values, dense_shape = value
    picked = [np.flatnonzero(indices[:, 0] == entry) for entry in entries]
    places = np.concatenate(picked)
    new_indices = indices[places]
    new_indices[:, 0] = np.arange(len(entries)).repeat(list(map(len, picked)))
    return new_indices, values[places], np.array([len(entries), *dense_shape[1:]], np.int64)
