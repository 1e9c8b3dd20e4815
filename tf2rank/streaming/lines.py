"""What scoring and feeding share: where in its file a bad row is, and JSON Lines."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from tf2rank.datafiles import Chunk
from tf2rank.errors import InputError

Progress = Callable[[int], None] | None


@contextmanager
def located(path: str, chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, counting its data row {chunk.first_row + 1} as row 0: {error}") from error


def write_lines(out: TextIO, objects: Iterable[object]) -> None:
    out.writelines(json.dumps(item) + "\n" for item in objects)
