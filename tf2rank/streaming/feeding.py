"""Files of rows as documents for `vespa feed`, or as requests for `vespa query`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

import msgspec

from tf2rank.datafiles import Chunk, Paths, read_rows
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.runner import Runner
from tf2rank.streaming.lines import Progress, Warn, chunk_rows, located
from tf2rank.vespa.application.feeder import Feed
from tf2rank.vespa.application.updates import features_to_read

_Result = TypeVar("_Result")


def write_feed(
    runner: Runner, feed: Feed, paths: Paths, out: BinaryIO, id_column: str | None, progress: Progress, warn: Warn
) -> None:
    if feed.is_update and not id_column:
        raise InputError(
            "updates need the ids of your documents; name their column with --id. For new documents, pass --put"
        )
    feeder, written = runner.feeder(Side.DOCUMENT), 0

    def encoded(chunk: Chunk) -> tuple[Chunk, dict[str, list[Any]], int]:
        with located(chunk):
            return chunk, *feeder.values(feed, chunk.values)

    chunks = _one_side(runner, paths, Side.DOCUMENT, [id_column] if id_column else [], progress, warn, feed.is_update)
    for chunk, values, row_count in _in_order(encoded, chunks, runner.threads):
        with located(chunk):
            ids = feed.ids.whole(chunk.kept[id_column]) if id_column else feed.ids.numbered(written + 1, row_count)
            if len(ids) != row_count:
                raise InputError(f"there are {row_count} documents and {len(ids)} ids; give one id for each")
        out.write(_as_lines(feed.operations(values, ids)))
        written += row_count


def write_queries(runner: Runner, paths: Paths, out: BinaryIO, progress: Progress, warn: Warn) -> None:
    feeder = runner.feeder(Side.QUERY)

    def encoded(chunk: Chunk) -> list[dict[str, Any]]:
        with located(chunk):
            return feeder.queries(feeder.read(chunk.values))

    for bodies in _in_order(encoded, _one_side(runner, paths, Side.QUERY, [], progress, warn), runner.threads):
        out.write(_as_lines(bodies))


def _as_lines(objects: Iterable[object]) -> bytes:
    """With a space after each colon and comma, which people's scripts may match."""
    return b"\n".join([*(msgspec.json.format(text, indent=0) for text in map(msgspec.json.encode, objects)), b""])


def _one_side(
    runner: Runner,
    paths: Paths,
    side: Side,
    keep: Sequence[str],
    progress: Progress,
    warn: Warn,
    is_update: bool = False,
) -> Iterator[Chunk]:
    if not (features := runner.feeder(side).features):
        what, hint = ("query", "name them with --query") if side == Side.QUERY else ("document", "try --queries")
        raise InputError(f"the model has no {what} features to encode; {hint}")
    features = features_to_read(runner.package, features, is_update)
    return read_rows(
        paths,
        runner.package.interface,
        features=features,
        keep=keep,
        chunk_rows=chunk_rows(features),
        progress=progress,
        warn=warn,
        takes_some=is_update,
    )


def _in_order(work: Callable[[Chunk], _Result], chunks: Iterable[Chunk], threads: int) -> Iterator[_Result]:
    """It reads only a chunk ahead for each thread, and gives what one thread would, also up to a bad row."""
    if threads == 1:
        yield from map(work, chunks)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[_Result]] = deque()
        remaining = iter(chunks)
        while True:
            try:
                chunk = next(remaining, None)
            except InputError:
                yield from (future.result() for future in waiting)
                raise
            if chunk is None:
                break
            waiting.append(pool.submit(work, chunk))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
