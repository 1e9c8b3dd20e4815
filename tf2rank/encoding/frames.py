"""What callers hold, such as DataFrames, Arrow tables and masked arrays, as columns in which None is the only absence.

No library is imported here: one whose objects a caller holds is loaded already.
"""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from tf2rank.encoding.entries import Entries, from_arrow, from_masked
from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError

_FRAMES = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch"))
_ORDINARY = frozenset({str, bytes, int, float, bool, type(None), np.float32, np.float64, np.int32, np.int64})
_NESTED = frozenset({list, tuple})
_POLARS_NUMBERS = {f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)}
_NOT_LETTERS = re.compile(r"[\W_]+")
_DEEPEST = 64  # NumPy's limit on axes


def _is(value: object, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(isinstance(value, getattr(library, name, ())) for name in names)


def is_frame(value: object) -> bool:
    return type(value) is not dict and any(_is(value, module, name) for module, name in _FRAMES)


def is_series(value: object) -> bool:
    return type(value) is not dict and _is(value, "pandas", "Series")


def columns_of(frame: Any, wanted: Mapping[str, Feature | None], elsewhere: Collection[str] = ()) -> dict[str, Any]:
    """Those of a frame's columns that are wanted, each with the feature that it is, if it is one.

    A level of a pandas index counts as a column, unless its feature is given `elsewhere`.
    """
    names = list(frame.schema.names if _is(frame, "pyarrow", "Table", "RecordBatch") else frame.columns)
    found = [name for name in names if name in wanted]
    if len(set(found)) < len(found):
        raise InputError(f"the table has several columns called {max(found, key=found.count)!r}; keep one of them")
    columns = {name: frame[name] for name in found}
    if lacking := {name: wanted[name] for name in wanted if name not in columns and name not in elsewhere}:
        levels = frame.index.names if _is(frame, "pandas", "DataFrame") else ()
        columns |= {name: frame.index.get_level_values(at) for at, name in enumerate(levels) if name in lacking}
    if not columns:
        raise InputError(f"the table has none of the model's columns, {list(wanted)}; it has {names!r:.200}")
    optional = [name for name, f in lacking.items() if f and (f.is_list or f.default is not None)]
    if defaulted := [name for name in optional if name not in columns]:
        _warn_of_misspelling(defaulted, [name for name in names if name not in wanted])
    return {name: plain(column, wanted[name]) for name, column in columns.items()}


def _warn_of_misspelling(defaulted: Collection[str], ignored: Collection[object]) -> None:
    """Other columns are ignored, so `Price` for `price`, or `vec_0` for `vec`, would silently give the default."""
    by_letters = {_NOT_LETTERS.sub("", str(name)).casefold(): name for name in ignored}
    for name in defaulted if by_letters else ():
        letters = _NOT_LETTERS.sub("", name).casefold()
        if (other := by_letters.get(letters, by_letters.get(letters + "0"))) is not None:
            warnings.warn(
                f"the table has no column {name!r}, so all rows get the default or an empty list; if {other!r} is "
                f"meant, give the whole feature as one column {name!r}",
                stacklevel=2,
            )


def plain(value: Any, feature: Feature | None = None) -> Any:
    """A column, a row's value or a single value, made of arrays, `Entries`, lists and None. Others stay as they are."""
    kind = type(value)
    if kind in _ORDINARY or kind is Entries:
        return value
    if kind is np.ndarray:
        if value.dtype.kind != "O" or _is_ordinary(value.ravel().tolist()):
            return value
        return _cell(value.tolist(), 0)
    if kind in _NESTED:
        return value if _is_ordinary(value) else _cell(value, 0)
    if _is(value, "numpy.ma", "MaskedArray"):
        if not np.ma.is_masked(value):
            return plain(np.asarray(value))
        return from_masked(value) if value.ndim else None
    if _is(value, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow(value)
    if _is(value, "pyarrow", "Scalar"):
        return value.as_py()
    if _is(value, "polars", "Series"):
        return _from_polars(value)
    if _is(value, "pandas", "Series", "Index") or _is(value, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(value, feature)
    pandas = sys.modules.get("pandas")
    return None if pandas and (value is getattr(pandas, "NA", None) or value is getattr(pandas, "NaT", None)) else value


def single(value: Any, feature: Feature | None = None) -> Any:
    """One row's value. It is absent if all of it is masked."""
    if _is(value, "numpy.ma", "MaskedArray") and value.size and np.ma.getmaskarray(value).all():
        return None
    value = plain(value, feature)
    return value.tolist() if type(value) is Entries else value


def _is_ordinary(values: Any) -> bool:
    for _ in range(_DEEPEST):
        kinds = set(map(type, values))
        if kinds <= _ORDINARY:
            return True
        if kinds == {np.ndarray}:
            return not any(array.dtype.hasobject for array in values)
        if not kinds <= _NESTED:
            return False
        values = list(chain.from_iterable(values))
    return True


def _cell(value: Any, depth: int) -> Any:
    if type(value) in _ORDINARY or depth > _DEEPEST:
        return value
    return [_cell(item, depth + 1) for item in value] if type(value) in _NESTED else single(value)


def _from_polars(series: Any) -> Any:
    kind = series.dtype.base_type().__name__
    if kind in _POLARS_NUMBERS:
        valid = series.is_not_null().to_numpy()
        return series.to_numpy() if valid.all() else Entries.of(series.fill_null(0).to_numpy(), valid=valid)
    if kind in ("String", "Binary", "List", "Array") and find_spec("pyarrow"):
        return from_arrow(series.to_arrow())
    return plain(series.to_list())


def _from_pandas(series: Any, feature: Feature | None) -> Any:
    """pandas writes NaN for None. So NaN is absent, but for a float without a default, which cannot be absent."""
    dtype = series.dtype
    if getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(getattr(series, "array", series).__arrow_array__())
    valid = ~np.asarray(series.isna())
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        is_number = feature is None or (feature.dtype.startswith("float") and feature.default is None)
        keeps_nan = is_number and not (feature and feature.is_list)
        return np.asarray(series) if keeps_nan or valid.all() else Entries.of(np.asarray(series), valid=valid)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return Entries.of(series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), valid=valid)
    cells = series.tolist()
    if not valid.all():
        cells = [cell if is_valid else None for cell, is_valid in zip(cells, valid.tolist(), strict=True)]
    return plain(cells)
