"""A file of rows as documents for `vespa feed`, or as requests for `vespa query`."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TextIO

from tf2rank.datafiles import Chunk, read_rows
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.model import Model
from tf2rank.streaming.lines import Progress, located, write_lines
from tf2rank.vespa.application.feeder import Feed
from tf2rank.vespa.application.updates import features_to_read


def write_feed(model: Model, feed: Feed, path: str, out: TextIO, id_column: str | None, progress: Progress) -> None:
    if feed.is_update and not id_column:
        raise InputError(
            "updates need the ids of your documents; name their column with --id. For new documents, pass --put"
        )
    feeder, written = model._feeder(Side.DOCUMENT), 0
    for chunk in _one_side(model, path, Side.DOCUMENT, [id_column] if id_column else [], progress, feed.is_update):
        with located(path, chunk):
            documents = feeder.documents(feed, chunk.values, chunk.kept[id_column] if id_column else count(written + 1))
        write_lines(out, documents)
        written += len(documents)


def write_queries(model: Model, path: str, out: TextIO, progress: Progress) -> None:
    for chunk in _one_side(model, path, Side.QUERY, [], progress):
        with located(path, chunk):
            write_lines(out, model.encode_queries(chunk.values))


def _one_side(
    model: Model, path: str, side: Side, keep: Sequence[str], progress: Progress, is_update: bool = False
) -> Iterator[Chunk]:
    if not (features := model._feeder(side).features):
        what, hint = ("query", "name them with --query") if side == Side.QUERY else ("document", "try --queries")
        raise InputError(f"the model has no {what} features to encode; {hint}")
    features = features_to_read(model._package, features, is_update)
    return read_rows(path, model._package.interface, features=features, keep=keep, progress=progress)
