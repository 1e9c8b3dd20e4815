"""What a verification finds, as plain data. Rows are counted from 1, as in the messages about data files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf2rank.agreement.cells import Judgement
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.encoding.batch import Batch
from tf2rank.ir.tensor import Array

# The bins of errors, each relative to the size of its value: exact, and then up to each power of ten.
ERROR_BINS = [0.0, *(10.0**power for power in range(-16, 1)), float("inf")]
_SHOWN_FEATURES, _SHOWN_VALUES = 24, 8


@dataclass
class OutputAgreement:
    name: str
    dtype: str
    shape: list[int]  # of one row
    precision: str | None = None  # the float type that the tolerance follows; None where values must be equal
    rtol: float = 0.0
    atol: float = 0.0
    cells: int = 0
    differing_cells: int = 0
    excused_cells: int = 0  # beyond the tolerance, but within what rounding does there: near-ties and cancellation
    unstable_cells: int = 0  # beyond the cap on that, where TensorFlow's own answer is mostly rounding
    max_absolute_error: float = 0.0
    max_relative_error: float = 0.0
    varies: bool = False
    nan_cells: int = 0  # in TensorFlow
    first_nan_row: int | None = None
    problem: str | None = None
    error_counts: list[int] = field(default_factory=lambda: [0] * len(ERROR_BINS))

    @property
    def agrees(self) -> bool:
        return not self.differing_cells and self.problem is None

    def add_cells(self, judged: Judgement, counted: Array) -> None:
        self.cells += int(counted.sum())
        self.differing_cells += int(judged.wrong[counted].sum())
        self.excused_cells += int(judged.excused[counted].sum())
        self.unstable_cells += int(judged.unstable[counted].sum())

    def add_errors(self, expected: Array, errors: Array, tolerance: Tolerance, typical: Array | float) -> None:
        atol = tolerance.atol(typical)
        self.precision, self.rtol = tolerance.precision, tolerance.rtol
        self.atol = max(self.atol, float(atol.max(initial=0)))
        sizes = np.where(np.isfinite(expected), np.abs(expected), 0)
        self.max_absolute_error = max(self.max_absolute_error, float(errors.max(initial=0)))
        with np.errstate(all="ignore"):
            relative = np.where(sizes > 0, errors / sizes, np.where(np.isinf(errors), np.inf, 0))
            scaled = np.where(errors > 0, errors / (sizes + (atol / tolerance.rtol if tolerance.rtol else 0)), 0)
        self.max_relative_error = max(self.max_relative_error, float(relative.max(initial=0)))
        counts = np.bincount(
            np.searchsorted(ERROR_BINS, scaled).clip(max=len(ERROR_BINS) - 1), minlength=len(ERROR_BINS)
        )
        self.error_counts = (counts + self.error_counts).tolist()


@dataclass(frozen=True)
class WorstRow:
    """A row, with the cell of it that is furthest off."""

    row: int
    output: str
    cell: int
    way: str
    tensorflow: float | int | str
    ours: float | int | str
    error: float
    allowed: float
    differs: bool
    inputs: dict[str, str]


@dataclass
class Refusals:
    """The rows on which one side, or both, raised an error."""

    count: int = 0
    first_row: int | None = None
    message: str | None = None

    def add(self, numbers: list[int], message: str) -> None:
        if numbers and not self.count:
            self.first_row, self.message = numbers[0] + 1, message
        self.count += len(numbers)


@dataclass(frozen=True)
class FirstDifference:
    cause: str  # "package", "lowering", "optimiser", "engine" or "unknown"
    explanation: str
    node: str | None = None  # in TensorFlow's graph, with the calls that lead to it
    op: str | None = None
    function: str | None = None  # of the package


@dataclass(frozen=True)
class Reached:
    """Of the goals of one kind, such as the leaves of a forest."""

    reached: int
    total: int


@dataclass
class HiddenNans:
    """Cells that are NaN in the graph as written, and so in Vespa, but numbers in TensorFlow's fused kernels."""

    cells: int = 0
    first_row: int | None = None
    inputs: dict[str, str] = field(default_factory=dict)  # of that row

    def add(self, cells: int, number: int, inputs: dict[str, str]) -> None:
        if not self.cells:
            self.first_row, self.inputs = number + 1, inputs
        self.cells += cells


def described_row(batch: Batch, row: int) -> dict[str, str]:
    """The start of each feature's value."""
    described = {}
    for name, column in list(batch.features.items())[:_SHOWN_FEATURES]:
        values = column.take_rows(np.array([row if column.row_count > 1 else 0])).values.ravel()
        first = map(plain, values[:_SHOWN_VALUES])
        shown = ", ".join(f"{value:.7g}" if isinstance(value, float) else repr(value)[:60] for value in first)
        described[name] = shown + (f", ... ({len(values)} values)" if len(values) > _SHOWN_VALUES else "")
    return described


def row_text(described: dict[str, str]) -> str:
    return "; ".join(f"{name} = [{values}]" for name, values in described.items())


def plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.item() if isinstance(value, np.generic) else value
