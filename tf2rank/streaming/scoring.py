"""Scoring a file of rows, a chunk at a time."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

import numpy as np

from tf2rank.datafiles import CsvWriter, Paths, read_rows
from tf2rank.errors import InputError
from tf2rank.ir.decimals import as_doubles
from tf2rank.ir.tensor import Array
from tf2rank.replay import HitReader
from tf2rank.runner import Runner
from tf2rank.streaming.lines import Progress, Warn, chunk_rows, located


def write_scores(
    runner: Runner,
    paths: Paths,
    out: TextIO,
    keep: Sequence[str],
    as_json: bool,
    progress: Progress,
    warn: Warn = lambda message: None,
) -> None:
    writer, reader, interface = CsvWriter(out), HitReader(runner), runner.package.interface
    size = chunk_rows(interface.features)
    for chunk in read_rows(
        paths, interface, keep=keep, chunk_rows=size, progress=progress, logged=reader.wanted(), warn=warn
    ):
        hits = reader.read_all(chunk) if chunk.log else None
        with located(chunk):
            batch = runner.encoder.read_rows(chunk.values) if hits is None else reader.batch(hits)
            results = runner.scorer.results(batch) if hits is None else reader.results(hits)
            outputs = runner.encoder.outputs_by_row(batch, results)
        if chunk.kept and batch.row_count != chunk.row_count:
            raise InputError(f"each record in {chunk.file} holds many rows, so --keep cannot tell whose value it is")
        if as_json:
            columns = _beside(chunk.kept, {name: _as_json(values) for name, values in outputs.items()})
            rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            out.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            scores = dict(column for name, values in outputs.items() for column in _columns(name, values))
            cells = _beside(chunk.kept, scores)
            if chunk.first_row == 0:
                writer.write_row(cells)
            writer.write_columns(list(cells.values()))


def _beside(kept: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, Any]:
    """A kept column with an output's name, such as an earlier model's score, must not be overwritten."""
    columns = {}
    for name, values in kept.items():
        free = name
        while free in outputs or free in columns:
            free = f"kept_{free}"
        columns[free] = values
    return {**columns, **outputs}


def _columns(name: str, values: Array) -> Iterator[tuple[str, Any]]:
    cells = values.reshape(len(values), -1).T
    for number, column in enumerate(cells):
        yield (name if len(cells) == 1 else f"{name}[{number}]"), column


def _as_json(values: Array) -> list[Any]:
    """JSON has no NaN or infinity, so they are spelled as text, as Vespa does."""

    def spelled(cell: Any) -> Any:
        if isinstance(cell, bytes):
            return cell.decode(errors="backslashreplace")
        return cell if not isinstance(cell, float) or math.isfinite(cell) else str(cell)

    shortest = as_doubles(values) if values.dtype.kind == "f" else values
    cells: list[Any] = np.frompyfunc(spelled, 1, 1)(shortest.astype(object)).tolist()
    return cells
