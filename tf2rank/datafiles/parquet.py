"""Parquet, through pyarrow. A struct's fields are columns named like "item.price"."""

from collections.abc import Iterator
from typing import Any

from tf2rank.datafiles.chunks import Block, Chunk, Layout, Request, to_chunks
from tf2rank.datafiles.columns import as_list
from tf2rank.datafiles.nested import Objects
from tf2rank.datafiles.source import Source
from tf2rank.errors import InputError


def read_parquet(source: Source, request: Request) -> Iterator[Chunk]:
    import pyarrow

    try:
        yield from to_chunks(_blocks(source, request), request)
    except (pyarrow.ArrowException, UnicodeDecodeError, OverflowError) as error:
        raise InputError(f"it is not a sound Parquet file ({error}); copy or export it again") from None


def _blocks(source: Source, request: Request) -> Iterator[Block]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(source.seekable(), buffer_size=1 << 20, pre_buffer=False)
    leaves = list(_leaves(file.schema_arrow, request))
    constants = {name: value for name, value in request.partition.items() if name not in file.schema_arrow.names}
    layout = Layout([*(".".join(path) for path, _ in leaves), *constants], request)

    # Features that have no column may be in a map, or in a list of documents.
    holders = [at for at, (_, kind) in enumerate(leaves) if layout.missing() and _holds_objects(kind)]
    if set(holders) <= set(layout.used()):
        holders = []
        layout.require_all()
    paths = [path for at, (path, _) in enumerate(leaves) if holders or at in layout.used()]
    names = [*map(".".join, paths), *constants]

    def columns() -> Iterator[tuple[int, list[Any]]]:
        row_count, stored = 0, list(dict.fromkeys(path[0] for path in paths))
        for batch in file.iter_batches(request.chunk_rows, columns=stored, use_threads=False):
            row_count += batch.num_rows
            source.note_share_read(row_count / max(file.metadata.num_rows, row_count, 1))
            repeated = [[value] * batch.num_rows for value in constants.values()]
            yield batch.num_rows, [*(_column(batch, path) for path in paths), *repeated]

    if holders:
        rows = (row for _, cells in columns() for row in zip(*map(as_list, cells), strict=True))
        yield from Objects(request).blocks((0, dict(zip(names, row, strict=True))) for row in rows)
    else:
        yield from (Block(names, count, cells.__getitem__) for count, cells in columns() if count)


def _leaves(schema: Any, request: Request) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The path and type of each column. A struct with a feature's name is that feature's value, as a vector is."""
    from pyarrow import types

    header = request.header([])
    waiting: list[tuple[tuple[str, ...], Any]] = [((field.name,), field.type) for field in reversed(list(schema))]
    while waiting:
        path, kind = waiting.pop()
        if types.is_struct(kind) and (kind.get_field_index(path[-1]) >= 0 or not header.feature_of(".".join(path))):
            waiting += [((*path, field.name), field.type) for field in kind][::-1]
        else:
            yield path, kind


def _holds_objects(kind: Any) -> bool:
    from pyarrow import types

    is_list = types.is_list(kind) or types.is_large_list(kind)
    return bool(types.is_map(kind) or (is_list and types.is_struct(kind.value_type)))


def _column(batch: Any, path: tuple[str, ...]) -> Any:
    column = batch.column(path[0])
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]  # which is null where the struct is
    return column
