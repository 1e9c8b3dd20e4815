"""A file of rows as documents for `vespa feed`, or as requests for `vespa query`."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from tf2rank.datafiles import Chunk, read_rows
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.model import Model
from tf2rank.streaming.lines import Progress, located, write_lines


def write_feed(model: Model, path: str, out: TextIO, id_column: str | None, progress: Progress) -> None:
    feeder, count = model._feeder(Side.DOCUMENT), 0
    for chunk in _one_side(model, path, Side.DOCUMENT, [id_column] if id_column else [], progress):
        with located(path, chunk):
            batch = feeder.read(chunk.values)
            ids = chunk.kept[id_column] if id_column else range(count + 1, count + batch.row_count + 1)
            write_lines(out, feeder.documents(batch, ids))
        count += batch.row_count


def write_queries(model: Model, path: str, out: TextIO, progress: Progress) -> None:
    for chunk in _one_side(model, path, Side.QUERY, [], progress):
        with located(path, chunk):
            write_lines(out, model.encode_queries(chunk.values))


def _one_side(model: Model, path: str, side: Side, keep: Sequence[str], progress: Progress) -> Iterator[Chunk]:
    if not (features := model._feeder(side).features):
        what, hint = ("query", "name them with --query") if side == Side.QUERY else ("document", "try --queries")
        raise InputError(f"the model has no {what} features to encode; {hint}")
    return read_rows(path, model._package.interface, features=features, keep=keep, progress=progress)
