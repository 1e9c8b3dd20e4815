"""Untrusted JSON as typed data."""

from collections.abc import Mapping
from typing import Any, TypeVar

_Record = TypeVar("_Record")


def validated(kind: type[_Record], entries: Mapping[str, Any]) -> _Record:
    """A dataclass. An entry that is unknown, missing or not of its annotated type is a ValueError."""
    import msgspec

    try:
        msgspec.convert(entries, kind)
        return kind(**entries)  # msgspec would pass over a misspelt entry, and so give its default
    except (msgspec.ValidationError, TypeError) as error:
        raise ValueError(f"in {kind.__name__}: {error}") from error
