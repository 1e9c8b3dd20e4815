"""Values that are worked out when first needed, without recursion however deep the graph is."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

from tf2rank.errors import ConversionError
from tf2rank.hir.values import Guarded, Value

_Result = TypeVar("_Result")

# A generator that yields each value it needs, lazy or not, and is sent that value worked out.
Work: TypeAlias = Generator[Value, Value, _Result]


class Lazy(Value):
    __slots__ = ("label", "result", "start")

    def __init__(self, label: str, start: Callable[[], Work[Value]]) -> None:
        self.label = label
        self.start: Callable[[], Work[Value]] | None = start  # None once it has begun
        self.result: Value | None = None


def force(wanted: Value) -> Value:
    running: list[tuple[Lazy, Work[Value]]] = []
    answer = wanted
    while True:
        message: Value | None = answer
        if isinstance(answer, Lazy):
            message = answer.result
            if message is None:
                if answer.start is None:
                    raise ConversionError(f"node {answer.label!r} depends on itself. Export the model again.")
                running.append((answer, _resolved(answer.start())))
                answer.start = None
        if not running:
            assert message is not None
            return message
        lazy, work = running[-1]
        try:
            answer = work.send(message)  # type: ignore[arg-type]  # None starts a generator
        except StopIteration as finished:
            answer = lazy.result = finished.value
            running.pop()


def worked_out(value: Value) -> Value:
    """What a lazy value has come to, if it has, without the branch that it lies in."""
    value = (value.result or value) if isinstance(value, Lazy) else value
    return value.value if isinstance(value, Guarded) else value


def _resolved(work: Work[Value]) -> Work[Value]:
    result = yield from work
    return (yield result) if isinstance(result, Lazy) else result
