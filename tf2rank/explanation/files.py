"""Explaining a file of rows, a chunk at a time."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tf2rank.datafiles import Paths, read_rows
from tf2rank.errors import InputError
from tf2rank.explanation.explainer import Explaining, Explanation
from tf2rank.replay import HitReader, HitRows
from tf2rank.runner import Runner

_CHUNK_ROWS = 256


def explain_file(
    runner: Runner,
    paths: Paths,
    method: str,
    baseline: str | None,
    of: str | None,
    progress: Callable[[int], None] | None,
    warn: Callable[[str], None],
) -> Iterator[tuple[Explanation, int]]:
    """Each chunk's explanation, and the number of its first row. `baseline` is a file of one row."""
    reader, interface = HitReader(runner), runner.package.interface
    explainer = Explaining(runner, method, None if baseline is None else _only_row(runner, reader, baseline, warn), of)
    first_row = 0
    for chunk in read_rows(
        paths, interface, chunk_rows=_CHUNK_ROWS, progress=progress, logged=reader.wanted(), warn=warn
    ):
        given = reader.read_all(chunk) if chunk.log else chunk.values
        try:
            explanation = explainer(given)
        except InputError as error:
            rows = f"rows {chunk.row_in_file + 1} to {chunk.row_in_file + chunk.row_count}"
            raise InputError(f"{chunk.file}, in {rows}: {error}") from error
        yield explanation, first_row
        first_row += len(explanation.scores)


def _only_row(runner: Runner, reader: HitReader, path: str, warn: Callable[[str], None]) -> dict[str, Any] | HitRows:
    chunk, *others = islice(
        read_rows(path, runner.package.interface, chunk_rows=2, logged=reader.wanted(), warn=warn), 2
    )
    if others or (chunk.row_count if chunk.log else runner.encoder.read_rows(chunk.values).row_count) != 1:
        raise InputError(f"the baseline {path} must hold exactly one row, such as a typical document with its query")
    return reader.read_all(chunk) if chunk.log else chunk.values
