"""Judging an output cell by cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tf2rank.agreement.tolerance import Tolerance, distance
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.interface import Output
from tf2rank.encoding.outputs import Arranger
from tf2rank.ir.tensor import Array

PADDING = -1

# The perturbed runs sample the rounding errors, and both sides make their own.
_MARGIN = 4


@dataclass(frozen=True)
class Judgement:
    """Each array has one entry for each cell. For labels and integers, an error is 0 or 1."""

    errors: Array
    allowed: Array  # before any allowance for rounding
    wrong: Array
    excused: Array  # beyond `allowed`, but within the capped allowance, or a near-tie
    unstable: Array  # beyond the cap too, where rounding moves TensorFlow's own answer as far: it decides nothing


def is_float(values: Array) -> bool:
    return values.dtype.kind == "f" or values.dtype.name == "bfloat16"


def places(output: Output, batch: Batch, listwise: bool) -> tuple[Array, Array]:
    """For each cell as TensorFlow lays them out: its row in the batch, or PADDING, and its place within that row."""
    numbered = replace(output, dtype="int64", padding="repeat" if output.padding == "repeat" else PADDING)
    arranger = Arranger(numbered, listwise)
    rows, columns = np.indices((batch.row_count, output.step.width))
    return arranger.as_tensorflow(rows, batch).ravel(), arranger.as_tensorflow(columns, batch).ravel()


def judge(
    ours: Array,
    expected: Array,
    tolerance: Tolerance,
    perturbed: Callable[[], Sequence[Array]] | None,
    typical: Array | None = None,
) -> Judgement:
    """`perturbed` gives TensorFlow's cells as they are and from each perturbed run, or nothing. It is asked only if
    needed. Recorded answers have none, and get a smaller allowance that is the same for every float.

    `typical` is the usual size of each cell, if more is known of it than `expected` shows.
    """
    if is_float(expected):
        ours, expected = ours.astype(np.float64), expected.astype(np.float64)
        errors, allowed = distance(ours, expected), tolerance.allowed(expected, typical)
    else:
        errors, allowed = (ours != expected).astype(np.float64), np.zeros(expected.shape)
    beyond = errors > allowed
    excused, unstable = np.zeros_like(beyond), np.zeros_like(beyond)
    has_allowance = beyond.any() and not (is_float(expected) and tolerance.is_given)
    if has_allowance and perturbed is None:
        excused = beyond & (errors <= tolerance.cap**0.5 * allowed)
    elif has_allowance and perturbed and len(found := perturbed()) > 1:
        runs = np.array([run[beyond] for run in found])
        if is_float(expected):
            excused[beyond], unstable[beyond] = _by_rounding(
                ours[beyond], expected[beyond], allowed[beyond], runs.astype(np.float64), tolerance
            )
        else:
            excused[beyond] = (runs == ours[beyond]).any(axis=0) & (runs == expected[beyond]).any(axis=0)
    return Judgement(errors, allowed, beyond & ~excused & ~unstable, excused, unstable)


def _by_rounding(
    ours: Array, expected: Array, allowed: Array, runs: Array, tolerance: Tolerance
) -> tuple[Array, Array]:
    """Of cells that are beyond the tolerance: which are excused, and which are unstable."""
    errors, moves = distance(ours, expected), distance(runs[1:], runs[0])
    is_explained = errors <= allowed + _MARGIN * np.where(np.isfinite(moves), moves, 0).max(axis=0)
    is_near_tie = (distance(runs, ours) <= allowed).any(axis=0) & (distance(runs, expected) <= allowed).any(axis=0)
    is_excused = is_near_tie | (is_explained & (errors <= tolerance.cap * allowed))
    overflows = np.isinf(errors) & np.isinf(moves).any(axis=0)
    return is_excused, (is_explained | overflows) & ~is_excused
