"""What a hit's logged inputs show by themselves: attributes that are not set, and fields that are out of date."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tf2rank.datafiles import Log
from tf2rank.encoding.interface import Form
from tf2rank.evaluator import row_of
from tf2rank.ir.tensor import Array, MappedRows, Rows, Tensor
from tf2rank.replay import HitRows
from tf2rank.vespa.package.fields import Accessor, Source

# The same document encodes alike to the last few bits on any machine. Weights that differ move far more than this.
_STORED_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Gap:
    """The rows in which a feature reads as it does when it is not set."""

    feature: str
    rows: Array
    is_nan: bool = False  # the model has no default to put in its place
    is_fatal: bool = False  # and TensorFlow cannot even be given that
    is_zeros: bool = False  # a vector, which might also have been fed as zeros


def gaps_in(rows: HitRows, log: Log, accessors: Mapping[str, Accessor]) -> Iterator[Gap]:
    for name, values in rows.fields.items():
        field = accessors[name].field
        for source in (source for source in accessors[name].sources if _may_be_unset(source, log)):
            if isinstance(values, MappedRows):
                is_empty = np.broadcast_to(np.bincount(values.rows, minlength=values.row_count) == 0, len(rows))
                is_id = field.form is Form.LABEL and field.step.dtype != "string"
                yield Gap(source.feature, is_empty, is_nan=is_id, is_fatal=is_id)
                continue
            cells = np.broadcast_to(values.reshape(len(values), -1), (len(rows), field.type.block_size))
            is_nan, logged = np.isnan(cells).any(axis=1), log.features.get(source.feature)
            if source.type.startswith("tensor"):
                is_vector = cells.shape[1] > 1 and "float" in field.step.dtype  # ids and bits are often all 0
                yield Gap(source.feature, np.asarray(~cells.any(axis=1) & source.is_fed), is_zeros=is_vector)
            elif logged is not None:
                is_null = np.isnan(np.array([logged[at] for at in rows.places], np.float64))
                yield Gap(source.feature, is_null & ~is_nan)
                is_nan &= is_null
            yield Gap(source.feature, is_nan, is_nan=True, is_fatal="float" not in field.step.dtype)


def _may_be_unset(source: Source, log: Log) -> bool:
    """A function or a rank feature that is null has most likely read an unset attribute."""
    if source.is_query:
        return source.type.startswith("tensor")
    return "attribute(" in source.feature or source.feature in log.features


def stale_rows(logged: Rows, current: Rows, accessor: Accessor, count: int) -> Array:
    """Where a field is not what `encode` makes of the hit's features now."""
    kind, is_exact = accessor.field.type, "float" not in accessor.field.step.dtype
    pairs = ((row_of(logged, kind, row), row_of(current, kind, row)) for row in range(count))
    return np.array([not _are_alike(stored, fresh, is_exact) for stored, fresh in pairs])


def _are_alike(stored: Tensor, fresh: Tensor, is_exact: bool) -> bool:
    (stored_labels, stored_cells), (fresh_labels, fresh_cells) = _in_order(stored), _in_order(fresh)
    if stored_labels != fresh_labels:
        return False
    size = np.abs(fresh_cells[np.isfinite(fresh_cells)]).max(initial=0)
    return np.allclose(stored_cells, fresh_cells, 0, 0 if is_exact else _STORED_TOLERANCE * size, equal_nan=True)


def _in_order(tensor: Tensor) -> tuple[list[tuple[str, ...]], Array]:
    addresses = list(zip(*tensor.labels, strict=True))
    order = sorted(range(len(addresses)), key=addresses.__getitem__)
    return sorted(addresses), np.atleast_1d(tensor.cells[order] if tensor.type.mapped else tensor.cells)
