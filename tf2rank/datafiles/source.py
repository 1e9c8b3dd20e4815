"""A file or standard input as a stream: unzipped, measured, and with a look at its start."""

import gzip
import io
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from tf2rank import limits
from tf2rank.errors import InputError

_HEAD_BYTES = 1 << 16
_MARK_AT_SEAM = re.compile(r"(?<![^\r\n])\ufeff")  # files joined end to end have one each


class _Replaying(io.RawIOBase):
    """A stream whose start has been read for a look and is given out again. It counts what it gives."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        self.head = stream.read(_HEAD_BYTES)
        self.given = 0
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.head[self.given : self.given + len(buffer)] or self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.given += len(data)
        return len(data)


class _Inflating(io.RawIOBase):
    """A zlib stream, as TensorFlow's ZLIB option writes it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._inflater = stream, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            has_ended = self._inflater.eof
            left = self._inflater.unused_data if has_ended else self._inflater.unconsumed_tail
            packed = left or self._stream.read(_HEAD_BYTES)
            if has_ended and not packed:
                return 0
            if has_ended:  # files joined end to end
                self._inflater = zlib.decompressobj()
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError("its zlib stream has no end")


class Source:
    def __init__(self, file: IO[bytes], path: Path | None, cleanup: ExitStack) -> None:
        self.path = path if path and path.is_file() else None  # set if it can be read a second time
        suffixes = [suffix.lower() for suffix in (path.suffixes if path else []) if suffix.lower() != ".gz"]
        self.suffix = suffixes[-1] if suffixes else ""
        self._file, self._cleanup = file, cleanup
        self._stored = content = _Replaying(file)
        self._skipped_to = 0
        # A TFRecord file whose first record has 0x88B1F bytes starts like gzip too.
        is_gzip = content.head.startswith(b"\x1f\x8b\x08") and not is_tfrecord(content.head)
        self._zipped = is_gzip or _is_zlib(content.head)
        if self._zipped:
            stored = io.BufferedReader(content)
            content = _Replaying(gzip.GzipFile(fileobj=stored) if is_gzip else io.BufferedReader(_Inflating(stored)))
        self.head = content.head
        self.head_is_all = len(self.head) < _HEAD_BYTES
        self.stream = io.BufferedReader(content, _HEAD_BYTES)
        self.encoding = json.detect_encoding(self.head)

    @property
    def bytes_read(self) -> int:
        return self._skipped_to or self._stored.given

    def note_share_read(self, share: float) -> None:
        """For readers that jump around in the file."""
        if self.path:
            self._skipped_to = round(self.path.stat().st_size * share)

    def seekable(self) -> IO[bytes]:
        """The content as a file with random access, by way of a temporary copy if need be."""
        if self.path and not self._zipped:
            self._file.seek(0)
            return self._file
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self.stream, copy)
        copy.seek(0)
        return copy

    def text(self) -> io.TextIOWrapper:
        """Bytes that are not UTF-8 become surrogates, so that they matter only in cells that are used."""
        errors = "surrogateescape" if self.encoding.startswith("utf-8") else "strict"
        return io.TextIOWrapper(self.stream, self.encoding, errors, newline="")

    def lines(self) -> "Lines":
        return Lines(self.text())


class Lines:
    """Text a line at a time, or many whole lines at once."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._in_hand = stream, io.StringIO()

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        if not (line := self._in_hand.readline()):
            self.put_back(self.passage(_HEAD_BYTES))
            if not (line := self._in_hand.readline()):
                raise StopIteration
        return line

    def passage(self, size: int) -> str:
        """The next lines, about this many characters of them."""
        text = self._in_hand.read(size) + self._in_hand.readline()
        if len(text) >= size:
            return text
        more, end = self._stream.read(size - len(text)), self._stream.readline(limits.MAX_ROW_BYTES)
        if len(end) == limits.MAX_ROW_BYTES:
            raise InputError(f"a line is longer than the limit of {limits.MAX_ROW_BYTES:,} characters")
        more += end
        return text + (_MARK_AT_SEAM.sub("", more) if "\ufeff" in more else more)

    def put_back(self, text: str) -> None:
        self._in_hand = io.StringIO(text + self._in_hand.read(), newline="")


def is_tfrecord(head: bytes) -> bool:
    return len(head) >= 12 and masked_checksum(head[:8]) == head[8:12]


def masked_checksum(data: bytes) -> bytes:
    """As a TFRecord file stores it."""
    import google_crc32c

    crc = int(google_crc32c.value(data))
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def _is_zlib(head: bytes) -> bool:
    """Its header could be two letters of text, so what it holds must be records, or nothing."""
    inflater = zlib.decompressobj()
    try:
        start = inflater.decompress(head, 12)
    except zlib.error:
        return False
    return is_tfrecord(start) or (inflater.eof and not start)


@contextmanager
def opened(path: str | Path) -> Iterator[Source]:
    with ExitStack() as cleanup:
        try:
            if str(path) == "-":
                yield Source(sys.stdin.buffer, None, cleanup)
            else:
                yield Source(cleanup.enter_context(open(path, "rb")), Path(path), cleanup)
        except UnicodeDecodeError as error:
            raise InputError(f"it is not valid {error.encoding} text; save it as UTF-8") from None
