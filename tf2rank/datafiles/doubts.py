"""What is read as it stands, but is likely a slip: features that no row gives, and words that are meant as none."""

import re
from collections.abc import Iterable
from typing import Any

from tf2rank.datafiles.chunks import Chunk, Request
from tf2rank.datafiles.names import listed
from tf2rank.encoding.entries import Entries

_NO_WORD = re.compile(
    rb"\n(\\N|NaN|nan|None|NULL|null|<NA>|#?N/A|b'.*'|b\".*\"|\[(?:['\"].*)?\]|\{\}|\((?:['\"].*)?\)"
    rb"|(?:set|frozenset|array|list|List|WrappedArray|ArraySeq)\(.*\))(?=\n)"
)


class Doubts:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._lacking = [feature.name for feature in request.features]
        self._words = [feature.name for feature in request.features if feature.dtype == "string"]

    def about(self, chunk: Chunk) -> Iterable[str]:
        self._lacking = [name for name in self._lacking if name in chunk.lacking]
        for name in () if chunk.log or chunk.serialized else list(self._words):
            if name in chunk.values and (found := _NO_WORD.search(_lines(chunk.values[name]))):
                self._words.remove(name)
                yield (
                    f"{name!r} holds {found[1].decode(errors='replace')!r:.60}, which is read as a word. If it stands "
                    "for something else, write the value itself, or null or an empty cell for none"
                )

    def at_end(self) -> Iterable[str]:
        if self._lacking:
            yield f"no row gives {listed(self._lacking)}, so all get the default or an empty list; check the spelling"


def _lines(values: Any) -> bytes:
    items = (values.column.values if isinstance(values, Entries) else values).ravel().tolist()
    return b"\n".join([b"", *items, b""])
