"""Drawn rows, held by column, so that thousands can be recombined and tried at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tf2rank.encoding.arrays import absent_column
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import Column, lengths_of, positions_of_items, rows_of_items, splits_of
from tf2rank.encoding.interface import Feature
from tf2rank.encoding.nested import nested_rows, packed
from tf2rank.ir.tensor import Array

_INNER_LENGTHS: list[list[int]] = [[], [1], [2, 0], [1, 2], [1, 0, 3], [4, 1]]  # by the number of items
_WIDEST = 1 << 16  # of a sparse vector whose width is open, since TensorFlow may make it dense


@dataclass(frozen=True, eq=False)
class Sample:
    """An absent value stands in its column as the feature's default, or as an empty list."""

    count: int
    columns: dict[str, Column]
    absent: dict[str, Array]

    @staticmethod
    def joined(samples: Sequence[Sample]) -> Sample:
        names = samples[0].columns
        return Sample(
            sum(sample.count for sample in samples),
            {name: concatenated([sample.columns[name] for sample in samples]) for name in names},
            {name: np.concatenate([sample.absent[name] for sample in samples]) for name in names},
        )

    def take(self, rows: Array | Sequence[int]) -> Sample:
        chosen = np.asarray(rows, np.intp)
        columns = {name: column.take_rows(chosen) for name, column in self.columns.items()}
        return Sample(len(chosen), columns, {name: absent[chosen] for name, absent in self.absent.items()})

    def first(self, count: int) -> Sample:
        return self.take(range(min(max(count, 0), self.count)))

    def without(self, rows: Iterable[int]) -> Sample:
        return self.take(np.setdiff1d(np.arange(self.count), list(rows)))

    def parts(self, size: int) -> list[Sample]:
        return [self.take(range(start, min(start + size, self.count))) for start in range(0, self.count, size)]

    def with_values(self, values: Mapping[str, Array]) -> Sample:
        """Other values for some features, which are then present. Lists keep their lengths."""
        columns = {name: Column(cells, self.columns[name].splits) for name, cells in values.items()}
        return self.with_columns(columns)

    def with_columns(self, columns: Mapping[str, Column]) -> Sample:
        present = dict.fromkeys(columns, np.zeros(self.count, bool))
        return replace(self, columns={**self.columns, **columns}, absent={**self.absent, **present})

    def as_sparse_vectors(self, name: str, columns: str, width: int | None) -> Sample:
        """With the two lists as TensorFlow has a sparse vector: a column for each value, ascending and in range."""
        (values, splits), (ids, id_splits) = self.columns[name].flat(), self.columns[columns].flat()
        rows, positions = rows_of_items(id_splits), positions_of_items(id_splits)
        paired = np.flatnonzero(positions < lengths_of(splits)[rows])
        cells = np.column_stack([rows, ids % (width or _WIDEST)])[paired]
        cells, firsts = np.unique(cells, axis=0, return_index=True)
        kept, new_splits = paired[firsts], cells[:, 0].searchsorted(np.arange(self.count + 1))
        picked = values[splits[rows[kept]] + positions[kept]]
        pair = {name: picked, columns: cells[:, 1]}
        return self.with_columns({key: Column(items.reshape(-1, 1), new_splits) for key, items in pair.items()})

    def crossed(self, other: Sample, masks: Mapping[str, Array]) -> Sample:
        """With the other's values where a feature's mask is set: for each row or, outside lists, for each cell."""
        columns, absent = dict(self.columns), dict(self.absent)
        for name, mask in masks.items():
            mine, theirs = self.columns[name], other.columns[name]
            cells = mask.reshape(self.count, -1) if self.count else mask.reshape(0, 1)
            if mine.splits is None:
                columns[name] = Column(np.where(cells, theirs.values, mine.values))
            else:
                columns[name] = concatenated([mine, theirs]).take_rows(np.arange(self.count) + self.count * cells[:, 0])
            absent[name] = (self.absent[name] | cells.all(axis=1)) & (other.absent[name] | ~cells.any(axis=1))
        return Sample(self.count, columns, absent)

    def batch(self, features: Iterable[Feature]) -> Batch:
        """As a model with these features, and their defaults, reads the rows."""
        columns = dict(self.columns)
        for feature in features:
            if feature.default is not None and not feature.is_list and (absent := self.absent[feature.name]).any():
                values = np.where(absent[:, None], absent_column(feature).values, columns[feature.name].values)
                columns[feature.name] = Column(values)
            elif feature.is_nested:
                columns[feature.name] = _as_lists_of_lists(columns[feature.name])
        return Batch(self.count, columns)

    def entries(self, features: Iterable[Feature]) -> dict[str, Any]:
        """One entry for each row, as a data file gives them."""
        found: dict[str, Any] = {}
        for feature in features:
            column, absent = self.columns[feature.name], self.absent[feature.name]
            values = column.values.reshape(len(column.values), *feature.shape)
            rows: Any = values if column.splits is None else np.split(values, column.splits[1:-1])
            rows = nested_rows(feature, _as_lists_of_lists(column)) if feature.is_nested else rows
            if absent.any():
                rows = [None if is_absent else row for row, is_absent in zip(rows, absent.tolist(), strict=True)]
            found[feature.name] = rows
        return found


def _as_lists_of_lists(column: Column) -> Column:
    """A list of lists is drawn as one list. Its length says where it is cut, so that a row means the same anywhere."""
    assert column.splits is not None
    sizes = [_INNER_LENGTHS[length % 6] + [3, 2, 1] * (length // 6) for length in lengths_of(column.splits).tolist()]
    inner = Column(column.values, splits_of(np.array([size for row in sizes for size in row], np.intp)))
    return Column(packed(inner).values, splits_of(np.array(list(map(len, sizes)), np.intp)))


def concatenated(columns: Sequence[Column]) -> Column:
    lengths = [lengths_of(column.splits) for column in columns if column.splits is not None]
    splits = splits_of(np.concatenate(lengths)) if lengths else None
    return Column(np.concatenate([column.values for column in columns]), splits)
