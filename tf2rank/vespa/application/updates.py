"""What a partial update may write. Its fields may be the user's own, so it must not round or invent their values."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.entries import Entries
from tf2rank.encoding.interface import Feature, Form
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array, Rows
from tf2rank.vespa.package.fields import EMPTY_STRING, INTEGERS, Accessor, Source
from tf2rank.vespa.package.package import Package

_MARKED = ("float32", "float64", "int32", "int64", "string")  # the dtypes with a value to spare for `_absence`
_BITS = {"bool": 1, "byte": 8, "int": 32, "long": 64}


def _wider(package: Package) -> Iterator[Accessor]:
    """The float32 inputs that are stored with more digits, as a timestamp in a long is."""
    for accessor in package.accessors.values():
        field, types = accessor.field, [source.type for source in accessor.sources if _is_written(source)]
        is_wider = any(name in ("double", *INTEGERS) or name.startswith("tensor(") for name in types)
        if is_wider and field.raw and field.form is Form.DENSE and field.step.dtype == "float32":
            yield accessor


def _is_written(source: Source) -> bool:
    return source.is_fed and source.is_sent and not source.is_query


def _defaulted(package: Package) -> dict[str, Feature]:
    """By field: the single values whose default Vespa supplies, so that a document need not hold it."""
    features = {feature.name: feature for feature in package.interface.features}
    found = {}
    for name, accessor in package.accessors.items():
        feature, types = features.get(accessor.field.raw or ""), [s.type for s in accessor.sources if _is_written(s)]
        is_single = len(types) == 1 and types[0] in ("float", "double", "string", *INTEGERS)
        if feature and is_single and feature.default is not None and feature.width == 1 and feature.dtype in _MARKED:
            found[name] = feature
    return found


def _absence(dtype: str) -> Any:
    """Stands for an empty cell of a file. A NaN would not do, as a cell may hold one."""
    return {"string": b"\0absent", "int32": -(2**31), "int64": -(2**63)}.get(dtype, -1.5 * 2.0**-125)


def features_to_read(package: Package, features: list[Feature], is_update: bool) -> list[Feature]:
    """As a file is to be read, so that no digit is lost and an empty cell can be told from the default."""
    wider = {accessor.field.raw for accessor in _wider(package)}
    defaulted = {feature.name for feature in _defaulted(package).values()} if is_update else set()
    changed = []
    for feature in features:
        dtype = "float64" if feature.name in wider and feature.dtype == "float32" else feature.dtype
        default = feature.default
        if feature.name in defaulted:
            default = np.full(feature.shape, _absence(dtype), DTYPES[dtype])
        changed.append(replace(feature, dtype=dtype, default=default))
    return changed


def with_defaults(package: Package, rows: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, set[int]]]:
    """The rows with defaults for absent values and, by field, the rows in which it is absent."""
    filled, absent = dict(rows), {}
    for name, feature in _defaulted(package).items():
        values, mark = rows.get(feature.name), _absence(feature.dtype)
        if isinstance(values, Entries):  # the encoder gives these their default
            absent[name] = set() if values.valid is None else set(np.flatnonzero(~values.valid).tolist())
        if not isinstance(values, list | tuple | np.ndarray) or getattr(values, "ndim", 1) == 0:
            continue
        if isinstance(values, np.ndarray) and not {None, mark} & set(_single_values(values)):
            continue
        cells = [np.asarray(value, object).reshape(-1).tolist() for value in values]
        absent[name] = {row for row, cell in enumerate(cells) if cell in ([None], [mark])}
        if absent[name] and all(len(cell) == 1 for cell in cells):
            default = np.asarray(feature.default).reshape(-1).tolist()
            column = np.array([default if row in absent[name] else cell for row, cell in enumerate(cells)], object)
            filled[feature.name] = column.reshape(-1, *feature.shape).tolist()
    return filled, absent


def _single_values(values: Array) -> Iterator[Any]:
    """A nested cell counts as absent here, which only means a closer look."""
    return (cell if isinstance(cell, str | bytes | int | float) else None for cell in values.ravel().tolist())


def as_given(package: Package, fields: Mapping[str, Rows], rows: Mapping[str, Any]) -> dict[str, Rows]:
    """The fields, but with the digits that the model's float32 has lost."""
    exact = dict(fields)
    for accessor in _wider(package):
        rounded = fields.get(accessor.field.name)
        if isinstance(rounded, np.ndarray):
            with suppress(KeyError, TypeError, ValueError), np.errstate(over="ignore"):  # it came in a record
                given = np.asarray(rows[accessor.field.raw or ""])
                if given.dtype != np.float32:
                    cells = given.astype(np.float64).reshape(rounded.shape)
                    exact[accessor.field.name] = np.where(cells.astype(np.float32) == rounded, cells, rounded)
    return exact


def without_marks(package: Package, values: dict[str, list[Any]]) -> set[str]:
    """Write an empty string as it is, not as a mark that the user's clients would show. Returns the fields."""
    raw = [name for name, stored in package.stored.items() if stored.type == "string" and not stored.is_derived]
    found = {name for name in raw if EMPTY_STRING in values.get(name, ())}
    for name in found:
        values[name] = ["" if value == EMPTY_STRING else value for value in values[name]]
    return found


def require_whole_numbers(package: Package, fields: Mapping[str, Rows]) -> None:
    for name, accessor in package.accessors.items():
        values = fields.get(name)
        for source in accessor.sources:
            kind = "byte" if source.type.startswith("tensor<int8>") else source.type
            if not (
                isinstance(values, np.ndarray) and _is_written(source) and accessor.is_narrow(source) and kind in _BITS
            ):
                continue
            cells = values.reshape(len(values), -1)[:, slice(None) if source.cell is None else [source.cell]]
            low, high = (0, 2) if kind == "bool" else (-(2.0 ** (_BITS[kind] - 1)), 2.0 ** (_BITS[kind] - 1))
            misfits = np.argwhere(~np.isnan(cells) & ((cells != np.floor(cells)) | (cells < low) | (cells >= high)))
            if len(misfits):
                raise InputError(
                    f"row {misfits[0][0]} has {cells[tuple(misfits[0])]:g} for the field {source.name}, which is of "
                    f"type {source.type} and cannot hold it; give the value that the document has"
                )
