"""What a partial update may write. Its fields may be the user's own, so it must not round or invent their values."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tf2rank.encoding.interface import Feature, Form
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Rows
from tf2rank.vespa.package.fields import INTEGERS, Source, Wiring
from tf2rank.vespa.package.package import Package

_BITS = {"bool": 1, "byte": 8, "int": 32, "long": 64}


def _wider(package: Package) -> Iterator[Wiring]:
    """The float32 inputs that are stored with more digits, as a timestamp in a long is."""
    for wiring in package.wirings.values():
        field, types = wiring.field, [source.type for source in wiring.sources if _is_written(source)]
        is_wider = any(name in ("double", *INTEGERS) or name.startswith("tensor(") for name in types)
        if is_wider and field.raw and field.form is Form.DENSE and field.step.dtype == "float32":
            yield wiring


def _is_written(source: Source) -> bool:
    return source.is_fed and source.is_sent and not source.is_query


def with_all_digits(package: Package, features: list[Feature]) -> list[Feature]:
    """The features as a file is to be read for `as_given`."""
    wider = {wiring.field.raw for wiring in _wider(package)}
    return [replace(f, dtype="float64") if f.name in wider and f.dtype == "float32" else f for f in features]


def as_given(package: Package, fields: Mapping[str, Rows], rows: Mapping[str, Any]) -> dict[str, Rows]:
    """The fields, but with the digits that the model's float32 has lost."""
    exact = dict(fields)
    for wiring in _wider(package):
        rounded = fields[wiring.field.name]
        if isinstance(rounded, np.ndarray):
            with suppress(KeyError, TypeError, ValueError), np.errstate(over="ignore"):  # it came in a record
                given = np.asarray(rows[wiring.field.raw or ""])
                if given.dtype != np.float32:
                    cells = given.astype(np.float64).reshape(rounded.shape)
                    exact[wiring.field.name] = np.where(cells.astype(np.float32) == rounded, cells, rounded)
    return exact


def not_given(package: Package, rows: Mapping[str, Any]) -> set[str]:
    """The fields that the rows leave out, and that Vespa gives their default. Documents keep what they have there."""
    sources = {feature.name: feature.source for feature in package.interface.features}
    return {
        name
        for name, wiring in package.wirings.items()
        if (raw := wiring.field.raw) and raw not in rows and sources[raw] not in rows
        if not (wiring.warnings and wiring.field.form is Form.DENSE)
    }


def require_whole_numbers(package: Package, fields: Mapping[str, Rows]) -> None:
    for name, wiring in package.wirings.items():
        values = fields.get(name)
        for source in wiring.sources:
            kind = "byte" if source.type.startswith("tensor<int8>") else source.type
            if not (
                isinstance(values, np.ndarray) and _is_written(source) and wiring.is_narrow(source) and kind in _BITS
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
