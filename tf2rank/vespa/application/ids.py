"""Document ids. An update to an id that is slightly wrong changes another document, or nothing, without a word."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from tf2rank.errors import InputError

_SCIENTIFIC = re.compile(r"\d([.,]\d+[eE]\+?|[eE]\+)\d{1,3}")
_WHOLE = re.compile(r"id:[^:]+:([^:]+):(?:n=-?[0-9]+|g=[^:]*)?:.+")
_WITH_POINT = re.compile(r"\d+\.0")
_SPREADSHEET_DIGITS = 15  # it shows zeros for any more
_TELLING_ZEROS = 3
_REMEMBERED = 1 << 20  # ids in which repeats are looked for at one time, so that a feed of any length fits in memory
_REMEDY = "export the ids again as text. If they are right, give whole ids such as id:NAMESPACE:SCHEMA::ID"


class Ids:
    """Makes whole ids for one feed, which may come in several batches."""

    def __init__(self, schema: str, namespace: str | None = None, descendants: Sequence[str] | None = None) -> None:
        """`descendants` are the other document types that have the schema's fields, if the application is known."""
        if namespace is not None and not (isinstance(namespace, str) and re.fullmatch(r"[^:\s]+", namespace)):
            raise InputError(f"a namespace is the second part of an id, as in id:shop:{schema}::1; not {namespace!r}")
        self._prefix = f"id:{namespace or schema}:{schema}::"
        self._schema, self._descendants = schema, descendants
        self._foreign: str | None = None
        self._seen = np.empty(0, np.int64)  # hashes, sorted
        self._repeats, self._repeated = 0, ""
        self._pointed: str | None = None
        self.completed: str | None = None  # the first id that was not given whole

    def whole(self, given: Iterable[object]) -> list[str]:
        texts = _texts(list(given))
        _require_all_digits(texts)
        self._check_whole(texts)
        ids = [text if text.startswith("id:") else self._prefix + text for text in texts]
        self._note_repeats(ids, texts)
        self._pointed = self._pointed or next(filter(_WITH_POINT.fullmatch, texts), None)
        self.completed = self.completed or next((i for i, text in zip(ids, texts, strict=True) if i != text), None)
        return ids

    def numbered(self, first: int, count: int) -> list[str]:
        return [f"{self._prefix}{number}" for number in range(first, first + count)]

    def _check_whole(self, texts: list[str]) -> None:
        for row, text in enumerate(texts, 1):
            if not text.startswith("id:"):
                continue
            if not (parts := _WHOLE.fullmatch(text)):
                raise InputError(
                    f"row {row} has the id {text!r:.100}, which starts like a whole id but is none; write it as "
                    f"{self._prefix}ID"
                )
            if parts[1] != self._schema and parts[1] not in (self._descendants or ()):
                problem = f"the id {text!r:.100} is of the document type {parts[1]}, not of the model's {self._schema}"
                if self._descendants is not None:
                    raise InputError(
                        f"in row {row}, {problem}; take it out or, if that type now inherits this one, convert again"
                    )
                self._foreign = self._foreign or problem

    def _note_repeats(self, ids: list[str], texts: list[str]) -> None:
        seen = self._seen if len(self._seen) < _REMEMBERED else self._seen[:0]
        hashes, firsts = np.unique(np.fromiter(map(hash, ids), np.int64, len(ids)), return_index=True)
        places = seen.searchsorted(hashes)
        is_new = seen.take(places, mode="clip") != hashes if len(seen) else np.ones(len(hashes), bool)
        self._seen = np.insert(seen, places[is_new], hashes[is_new])
        if len(repeats := np.delete(np.arange(len(ids)), firsts[is_new])):
            self._repeats, self._repeated = self._repeats + len(repeats), self._repeated or texts[repeats[0]]

    @property
    def warnings(self) -> list[str]:
        found = [self._foreign] if self._foreign else []
        if count := self._repeats:
            rows = "1 row has" if count == 1 else f"{count:,} rows have"
            found.append(f"{rows} a repeated id, such as {self._repeated!r}; each document keeps only its last row")
        if self._pointed:
            found.append(f"the id {self._pointed!r} has been through a float, and is not the id {self._pointed[:-2]!r}")
        return found


def _texts(given: list[object]) -> list[str]:
    if set(map(type, given)) <= {str, int}:
        texts = list(map(str, given))
        if all(texts) and "".join(texts).isprintable() and not any(map(_SCIENTIFIC.fullmatch, map(str.strip, texts))):
            return texts
    return [_text(row, value) for row, value in enumerate(given)]


def _text(row: int, given: object) -> str:
    """None and bytes that are no UTF-8 are refused, as `str` would make an id of them."""
    if isinstance(given, float | np.floating) and not abs(np.spacing(np.asarray(given))) <= 1:
        raise InputError(f"row {row + 1} has the id {given}, a float that is missing or has been rounded; {_REMEDY}")
    text = given.decode(errors="surrogateescape") if isinstance(given, bytes) else "" if given is None else str(given)
    if not text or not text.isprintable():
        raise InputError(f"row {row + 1} has the id {text!r}; Vespa needs one that is printable and not empty")
    if _SCIENTIFIC.fullmatch(text.strip()):
        raise InputError(f"row {row + 1} has the id {text!r}, a number that a spreadsheet has rounded; {_REMEDY}")
    return text


def _require_all_digits(texts: list[str]) -> None:
    """Round ids end in zeros too, but do not have all of the 15 digits before them."""
    long = [text for text in texts if len(text) > _SPREADSHEET_DIGITS and text.isdecimal() and text[0] != "0"]
    tails = "".join(text[_SPREADSHEET_DIGITS:] for text in long)
    are_full = any(len(text.rstrip("0")) >= _SPREADSHEET_DIGITS - 1 for text in long)
    if len(tails) >= _TELLING_ZEROS and not tails.strip("0") and are_full:
        raise InputError(
            f"ids such as {long[0]!r} have only zeros after {_SPREADSHEET_DIGITS} digits, as when a spreadsheet has "
            f"rounded them; {_REMEDY}"
        )
