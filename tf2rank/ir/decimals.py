"""Many floats at once as their shortest decimals. Arrow finds them several times as fast as NumPy does."""

from typing import Any

import numpy as np

from tf2rank.ir.tensor import Array

_FEW = 256  # up to this many, Arrow is not worth importing


def as_doubles(cells: Array) -> Array:
    """Doubles that print briefly, and that round back to the same cells."""
    if cells.dtype == np.float64:
        return cells
    if cells.size <= _FEW or cells.dtype != np.float32:
        brief = cells.astype(str).astype(np.float64)
    else:
        brief = np.frombuffer(_spelled(cells).cast("float64").buffers()[1], np.float64, cells.size).reshape(cells.shape)
    with np.errstate(over="ignore"):
        return np.where(brief.astype(cells.dtype) == cells, brief, cells)  # a reader rounds twice, by way of double


def as_texts(cells: Array) -> list[str]:
    """What `str` gives for each number of a flat array."""
    if cells.size <= _FEW or cells.dtype not in (np.float32, np.float64):
        return list(map(str, cells.tolist() if cells.dtype.kind in "biu" else cells))
    texts: list[str] = _spelled(cells).to_pylist()
    with np.errstate(invalid="ignore"):  # Arrow writes 1 for 1.0, and starts to use exponents at other sizes
        is_alike = (np.abs(cells) >= 1e-3) & (np.abs(cells) < 1e5) & (cells != np.floor(cells))
    for place in np.flatnonzero(~is_alike).tolist():
        texts[place] = str(cells[place])
    return texts


def _spelled(cells: Array) -> Any:
    import pyarrow

    buffers = [None, pyarrow.py_buffer(np.ascontiguousarray(cells))]
    return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(cells.dtype), cells.size, buffers).cast("string")
