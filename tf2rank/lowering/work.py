"""Recursion without the stack: a task is a generator that yields the tasks whose results it needs."""

from collections.abc import Generator
from types import GeneratorType
from typing import Any, TypeAlias, TypeVar, overload

_Result = TypeVar("_Result")

Task: TypeAlias = Generator[Any, Any, _Result]  # it may also yield a result that is at hand, and gets it back


@overload
def run(task: Task[_Result]) -> _Result: ...
@overload
def run(task: Task[_Result] | _Result) -> _Result: ...
def run(task: Task[_Result] | _Result) -> _Result:
    running: list[Task[Any]] = []
    answer: Any = task
    while running or isinstance(answer, GeneratorType):
        if isinstance(answer, GeneratorType):
            running.append(answer)
            answer = None
        try:
            answer = running[-1].send(answer)
        except StopIteration as finished:
            answer = finished.value
            running.pop()
    result: _Result = answer
    return result
