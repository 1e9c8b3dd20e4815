"""What scoring and feeding share: where in its file a bad row is, and how they tell of their progress."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tf2rank.datafiles import Chunk
from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError

Progress = Callable[[int], None] | None
Warn = Callable[[str], None]

_CELLS_AT_ONCE = 1 << 16


def chunk_rows(features: Iterable[Feature]) -> int:
    """Narrow rows come in longer chunks, which spreads the cost of starting on each."""
    return min(max(_CELLS_AT_ONCE // (sum(feature.width for feature in features) or 1), 2048), 8192)


@contextmanager
def located(chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{chunk.file}, counting its data row {chunk.row_in_file + 1} as row 0: {error}") from error
