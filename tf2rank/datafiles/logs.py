"""Rows that hold rank features as Vespa logged them, in place of a model's own features."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tf2rank.datafiles.cells import CellError, feature_values, is_absent
from tf2rank.datafiles.columns import Style
from tf2rank.datafiles.names import Header
from tf2rank.encoding.interface import Feature
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array

# Where a hit has its features, and what pyvespa's feature collector puts before their names.
PREFIXES = {"matchfeatures": "match_", "summaryfeatures": "summary_", "rankfeatures": "rank_"}

# What is known of a hit itself, by the columns that may hold it.
ABOUT_A_HIT = {
    "relevance": ("relevance_score", "relevance"),
    "id": ("documentid", "doc_id", "id"),
    "query": ("query_id", "qid"),
}

NUMBER = Feature("a rank feature", "float64", (), Side.BOTH, default=np.array(np.nan))
_FUNCTION = re.compile(r"\w+")


class Wanted(NamedTuple):
    """The logged features that a model can use, by their names in Vespa."""

    numbers: Sequence[str] = ()
    tensors: Sequence[str] = ()
    score: str | None = None
    is_certain: bool = False  # the file is a log, even if it has a column for each of the model's own features


class Origin(NamedTuple):
    response: int  # both counted from 1
    position: int


@dataclass(frozen=True, eq=False)
class Log:
    """Each list has an entry for each row, which is None where the row lacks it."""

    features: dict[str, list[Any]]  # a float, where NaN is null, or a tensor's JSON
    relevance: list[float | None]
    ids: list[str]
    queries: list[str]
    origins: Sequence[Origin | None]
    names: Sequence[str]  # of all columns
    notes: Sequence[str]  # what was wrong with the responses so far


def logged_column(header: Header, name: str, needs_prefix: bool) -> int | None:
    """In a response, a name without a prefix is a field of the document."""
    spellings = [name, f"rankingExpression({name})"] if _FUNCTION.fullmatch(name) else [name]
    prefixes = [*PREFIXES.values(), *([] if needs_prefix else [""])]
    return first_column(header, [prefix + spelling for prefix in prefixes for spelling in spellings])


def first_column(header: Header, names: Sequence[str]) -> int | None:
    return next((position for name in names if (position := header.column(name)) is not None), None)


def numbers_of(cells: Sequence[Any] | Array, style: Style, may_lack: bool) -> list[float | None]:
    """A table has an empty cell for a feature that was null. Only a response tells that from one that is not there."""
    numbers = np.asarray(feature_values(NUMBER, cells, style)).tolist()
    return [None if may_lack and cell is None else number for cell, number in zip(cells, numbers, strict=True)]


def tensors_of(cells: Sequence[Any] | Array, style: Style) -> list[Any]:
    tensors = []
    for row, cell in enumerate(cells):
        try:
            is_json = style.all_text and cell.lstrip().startswith(("[", "{"))
            tensors.append(None if is_absent(cell, NUMBER, style) else json.loads(cell) if is_json else cell)
        except (ValueError, RecursionError):
            raise CellError(row, f"{cell!r:.60} is not a tensor in Vespa's JSON; write it as a response does") from None
    return tensors


def known_values(feature: Feature, cells: Sequence[Any] | Array, style: Style) -> list[Array | None]:
    """A feature's value in each row that has one that fits. A document's field may only share its name."""
    try:
        values = feature_values(feature, cells, style)
    except CellError:
        rows = range(len(cells)) if len(cells) > 1 else ()
        return [known_values(feature, cells[row : row + 1], style)[0] for row in rows] or [None]
    if isinstance(values, np.ndarray):
        by_row = [values[row, ...] for row in range(len(values))]
    else:
        by_row = np.split(values.column.values.reshape(-1, *feature.shape), np.asarray(values.column.splits)[1:-1])
    return [None if cell is None else value for cell, value in zip(cells, by_row, strict=True)]
