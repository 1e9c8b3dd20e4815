"""What one import has worked out about its nodes. All of it is dropped when the import ends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeAlias, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

Tables: TypeAlias = dict["Memo[Any, Any]", dict[Any, Any]]
_tables: ContextVar[Tables] = ContextVar("tables")


@contextmanager
def one_import(resumed: Tables | None = None) -> Iterator[None]:
    token = _tables.set(resumed or {})
    try:
        yield
    finally:
        _tables.reset(token)


def current_tables() -> Tables:
    return _tables.get()


class Memo(Generic[_Key, _Value]):
    """A dictionary for each import."""

    def __init__(self, depends_on_assumptions: bool = False) -> None:
        self._depends_on_assumptions = depends_on_assumptions

    def __call__(self) -> dict[_Key, _Value]:
        tables = _tables.get(None)
        if tables is None:
            _tables.set(tables := {})
        table = tables.get(self)
        return tables.setdefault(self, {}) if table is None else table


def forget_conclusions() -> None:
    """After a new assumption, more may follow than did before."""
    tables = _tables.get({})
    for memo in [memo for memo in tables if memo._depends_on_assumptions]:
        del tables[memo]
