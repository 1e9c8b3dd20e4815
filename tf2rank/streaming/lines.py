"""What scoring and feeding share: where in its file a bad row is, and how they tell of their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tf2rank.datafiles import Chunk
from tf2rank.errors import InputError

Progress = Callable[[int], None] | None
Warn = Callable[[str], None]


@contextmanager
def located(chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{chunk.file}, counting its data row {chunk.row_in_file + 1} as row 0: {error}") from error
