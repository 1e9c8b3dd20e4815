"""Some hits, with all that their logs tell of the model's inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tf2rank.evaluator import count_rows
from tf2rank.evaluator.rows import select_rows
from tf2rank.ir.tensor import Array, MappedRows, Rows

_Key = TypeVar("_Key")


@dataclass(frozen=True, eq=False)
class HitRows:
    places: Array  # of the rows in their chunk
    fields: dict[str, Rows]  # as Vespa had them
    features: dict[str, list[Array | None]]  # the model's own, where a field or another column holds them

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Array) -> HitRows:
        features = {name: [values[row] for row in rows] for name, values in self.features.items()}
        return HitRows(
            self.places[rows], {name: _taken(values, rows) for name, values in self.fields.items()}, features
        )

    def known(self) -> dict[str, Any]:
        """The features that every row has."""
        return {name: values for name, values in self.features.items() if all(v is not None for v in values)}

    def alike(self) -> Iterator[HitRows]:
        """The rows in groups that have the same features."""
        return (self.take(rows) for rows in grouped_by_presence(self.features, len(self)))


def grouped_by_presence(columns: Mapping[_Key, Sequence[Any]], count: int) -> list[Array]:
    groups: dict[tuple[bool, ...], list[int]] = {}
    for row in range(count):
        groups.setdefault(tuple(values[row] is None for values in columns.values()), []).append(row)
    return [np.array(rows) for rows in groups.values()]


def _taken(values: Rows, rows: Array) -> Rows:
    if count_rows(values) == 1:
        return values
    return select_rows(values, rows) if isinstance(values, MappedRows) else values[rows]
