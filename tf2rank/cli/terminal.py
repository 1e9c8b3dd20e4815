"""Results go to standard output; progress and errors to standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click


def harmless(text: str) -> str:
    """A model's names are text, never commands to the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def show(text: str) -> None:
    _write(text, is_error=False)


def tell(text: str) -> None:
    _write(text, is_error=True)


def _write(text: str, is_error: bool) -> None:
    encoding = getattr(sys.stderr if is_error else sys.stdout, "encoding", None) or "utf-8"
    click.echo(harmless(text).encode(encoding, "backslashreplace").decode(encoding), err=is_error)


def warn(message: str) -> None:
    tell(f"Warning: {message}")


@contextmanager
def progress_through(paths: Sequence[str]) -> Iterator[Callable[[int], None] | None]:
    """A bar on a terminal, moved by telling it how many of the files' bytes have been read."""
    from tf2rank.datafiles.parts import size_of

    if not sys.stderr.isatty() or not (size := size_of(paths)):
        yield None
        return
    with click.progressbar(length=size, file=sys.stderr, label="Reading") as bar:
        yield lambda done: bar.update(done - bar.pos)
