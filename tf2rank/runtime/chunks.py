"""Takes a large batch through the encoder a part at a time, so that its working memory does not grow with the batch."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from tf2rank.encoding.entries import Entries
from tf2rank.encoding.interface import Interface, is_listwise
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

ROWS_FOR_EACH_THREAD = 4096

_Named: TypeAlias = Mapping[str, Any]


class Chunks:
    def __init__(self, interface: Interface, threads: int) -> None:
        self._size = ROWS_FOR_EACH_THREAD * threads
        self._rows_stand_alone = not any(field.same_in_all_rows for field in interface.fields)
        self._has_rows_first = (
            not is_listwise(interface)
            and all(given.shape[:1] == ("batch",) for given in interface.inputs)
            and all(output.shape[:1] == (("batch",),) for output in interface.outputs)
        )

    def outputs(self, function: Callable[[_Named], dict[str, Array]], inputs: _Named) -> dict[str, Array]:
        if self._has_rows_first and (starts := self._starts(inputs)):
            with suppress(InputError):  # it is raised again below, with rows counted from the start of the whole batch
                return _in_parts(function, inputs, starts)
        return function(inputs)

    def scores(self, function: Callable[[_Named, _Named], Array], query: _Named, documents: _Named) -> Array:
        if starts := self._starts(documents):
            with suppress(InputError):
                return _in_parts(lambda part: {"score": function(query, part)}, documents, starts)["score"]
        return function(query, documents)

    def _starts(self, named: _Named) -> range | None:
        """None unless the batch is large, and plainly one entry for each row under each name."""
        if not self._rows_stand_alone or type(named) is not dict:
            return None
        rows = 0
        for value in named.values():
            length = len(value) if type(value) in (list, Entries) or (type(value) is np.ndarray and value.ndim) else 0
            if length <= self._size or rows not in (0, length):
                return None
            rows = length
        return range(0, rows, self._size)


def _in_parts(function: Callable[[_Named], dict[str, Array]], named: _Named, starts: range) -> dict[str, Array]:
    whole: dict[str, Array] = {}
    for start in starts:
        rows = slice(start, start + starts.step)
        for name, part in function({name: value[rows] for name, value in named.items()}).items():
            if len(part) != min(starts.step, starts.stop - start):
                raise InputError("an entry holds several rows, so the batch is taken whole")
            if name not in whole:
                whole[name] = np.empty((starts.stop, *part.shape[1:]), part.dtype)
            whole[name][rows] = part
    return whole
