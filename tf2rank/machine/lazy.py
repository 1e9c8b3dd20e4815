"""A routine that is compiled on first use; `routines` defines the language."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Routine:
    """`run` compiles it when it is first called. Any thread may call it."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = function
        self.run: Callable[..., int] = self._compile_and_run

    def _compile_and_run(self, *arguments: Any) -> int:
        return self.compile()(*arguments)

    def compile(self) -> Callable[..., int]:
        from tf2rank.machine import loader
        from tf2rank.machine.entry import entry_function

        target = loader.host()
        with loader.lock:
            if self.run == self._compile_and_run:
                _compiled.append(self)
                (address,) = loader.load([entry_function(self._function, f"routine{len(_compiled)}")], target)
                self.run = loader.built_in(address, None)
        return self.run


_compiled: list[Routine] = []
