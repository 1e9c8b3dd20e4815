"""Where the rows to verify come from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tf2rank.agreement.calls import Call
from tf2rank.agreement.changes import is_same
from tf2rank.agreement.layout import Layout
from tf2rank.agreement.recorded import is_recorded, read_folder
from tf2rank.agreement.sampling import Sampler
from tf2rank.agreement.sampling.divergence import Divergent, divergent_rows
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.datafiles import read_rows
from tf2rank.datafiles.parts import each_path
from tf2rank.encoding.frames import is_frame


@dataclass(frozen=True)
class RowOptions:
    inputs: Any  # paths, a dict of arrays, a table, or None
    query_id: str | None
    rows: int | None
    seed: int
    progress: Callable[[int], None] | None

    @property
    def is_file(self) -> bool:
        return self.inputs is not None and not is_whole(self.inputs)


class RowSource:
    """The user's rows or drawn ones, and those that are directed at a difference from a new conversion."""

    def __init__(self, subject: Subject, data: RowOptions, tolerances: Mapping[str, Tolerance]) -> None:
        self._subject, self._data, self._tolerances = subject, data, tolerances
        parsed = subject.imported.all_features if subject.imported else ()
        self._layout = Layout(subject.package.interface, subject.endpoints.sources, parsed)
        self._directed = 0
        self.warnings: list[str] = []

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self._subject, self._layout, self._data.seed)

    @property
    def is_directing(self) -> bool:
        """Whether the latest call is of directed rows."""
        return self._data.inputs is None and self.sampler.is_directing

    @property
    def description(self) -> str:
        inputs = self._data.inputs
        if inputs is None:
            own = f"{self.sampler.row_count - self._directed:,} drawn from the model with seed {self._data.seed}"
        elif is_in_memory(inputs):
            own = "given as a table" if is_frame(inputs) else "given as arrays"
        else:
            own = f"from {', '.join(each_path(inputs))}"
        return own + f", and {self._directed} at a difference from a new conversion" * bool(self._directed)

    def calls(self) -> Iterator[Call]:
        data, layout = self._data, self._layout
        if data.inputs is None:
            chunks = self.sampler.chunks(data.rows)
        elif is_in_memory(data.inputs):
            return layout.of_arrays(data.inputs)
        elif data.is_file:
            chunks = read_rows(
                data.inputs, layout.interface, query_id=data.query_id, progress=data.progress, warn=self.warnings.append
            )
        else:
            return layout.of_arrays(read_folder(Path(data.inputs), "inputs"))
        return (call for chunk in chunks for call in layout.of_chunk(chunk))

    def divergent(self, may_scale: bool) -> Divergent | None:
        package, fresh = self._subject.package, self._subject.fresh
        if fresh is None or is_same(package, fresh):
            return None
        return divergent_rows(self.sampler, fresh, self._tolerances, may_scale)

    def directed_calls(self, first_row: int) -> Iterator[Call]:
        if divergent := self.divergent(may_scale=True):
            self.sampler.row_count = first_row
            for chunk in self.sampler.chunks_of(divergent.rows):
                self._directed += chunk.row_count
                yield from self._layout.of_chunk(chunk)


def is_in_memory(source: Any) -> bool:
    return isinstance(source, Mapping) or is_frame(source)


def is_whole(source: Any) -> bool:
    """Whether it holds the tensors of one call, as opposed to rows."""
    return is_in_memory(source) or (not isinstance(source, list | tuple) and is_recorded(Path(source)))
