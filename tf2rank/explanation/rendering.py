"""An explanation for people, as a table with bars, and for programs, as JSON."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2rank.explanation.explainer import Explanation
from tf2rank.ir.tensor import Array

_BAR = 16  # characters on each side of zero


def as_json(explanation: Explanation, first_row: int = 0) -> Iterator[dict[str, Any]]:
    """One object for each row. JSON has no NaN or infinity, so those are null."""
    for row in range(len(explanation.scores)):
        yield {
            "row": first_row + row,
            "method": explanation.method,
            "score": _plain(explanation.scores[row]),
            "baseline": _plain(explanation.baseline_scores[row]),
            "contributions": {name: _plain(values[row]) for name, values in explanation.contributions.items()},
            "cells": {name: _plain(values[row]) for name, values in explanation.cells.items()},
            **({"labels": explanation.labels} if explanation.labels else {}),
            "missed": _plain(explanation.missed[row]),
        }


def _plain(values: Array) -> Any:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def as_table(explanation: Explanation, first_row: int = 0, top: int | None = None) -> Iterator[str]:
    """One table for each row, the largest contributions first. Past `top` features or cells, the rest share a line."""
    for row in range(len(explanation.scores)):
        lines = []
        totals = [(name, float(values[row])) for name, values in explanation.contributions.items()]
        for name, total in _largest(totals, top, "features"):
            labels = explanation.labels.get(name, [])
            is_renamed = len(labels) == 1 and labels != [name]
            lines.append((_printable(f"{name} = {labels[0]}" if is_renamed else name), total))
            if name in explanation.cells:
                values = explanation.cells[name][row]
                labels = labels or [str(list(at)) for at in np.ndindex(values.shape)]
                cells = list(zip(labels, values.ravel().tolist(), strict=True))
                lines += [(f"  {_printable(label)}", value) for label, value in _largest(cells, top, "cells")]
        lines.append(("(missed)", float(explanation.missed[row])))

        width = max(len(label) for label, _ in lines)
        scale = max((abs(value) for _, value in lines if math.isfinite(value)), default=0)
        score, baseline = explanation.scores[row], explanation.baseline_scores[row]
        heading = f"row {first_row + row}: score {score:.6g}, baseline {baseline:.6g}"
        yield "\n".join(
            [heading, *(f"  {k:<{width}}  {value + 0:>+11.4g}  {_bar(value, scale)}" for k, value in lines)]
        )


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _largest(values: list[tuple[str, float]], top: int | None, what: str) -> list[tuple[str, float]]:
    ordered = sorted(values, key=lambda item: -math.inf if math.isnan(item[1]) else -abs(item[1]))
    if top is None or len(ordered) <= top + 1:
        return ordered
    return [*ordered[:top], (f"({len(ordered) - top} other {what})", sum(value for _, value in ordered[top:]))]


def _bar(value: float, scale: float) -> str:
    length = round(abs(value) / scale * _BAR) if scale and math.isfinite(value) else 0
    return f"{'#' * length if value < 0 else '':>{_BAR}}|{'#' * length if value > 0 else ''}"
