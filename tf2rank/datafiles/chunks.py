"""From a block of raw cells, which every format gives, to a chunk of a model's features."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from tf2rank.datafiles import logs
from tf2rank.datafiles.cells import CellError, feature_values, is_absent, texts
from tf2rank.datafiles.columns import Style, as_list, is_arrow
from tf2rank.datafiles.logs import Log, Origin, Wanted
from tf2rank.datafiles.names import Header, Inner, listed
from tf2rank.encoding.interface import Feature, Form, Interface, SignatureInput
from tf2rank.encoding.steps import steps_below
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a file. A row is a query-document pair, also for a listwise model."""

    first_row: int  # counted from 0
    row_count: int

    # By feature: an array of shape (rows, *feature.shape), or for a list feature `Entries`. Strings are
    # bytes in object arrays. If `serialized`, by signature input: an object array of records. A list's record
    # holds many rows.
    values: dict[str, Any]

    query_ids: list[str] | None = None
    kept: dict[str, list[str]] = field(default_factory=dict)
    serialized: bool = False

    # Set if the rows are logged hits. Then `values` has only some features, as lists with None for rows without them.
    log: Log | None = None

    lacking: frozenset[str] = frozenset()  # the features that none of its rows gives
    file: str = ""
    rows_before_file: int = 0  # in the files that were read before it

    @property
    def row_in_file(self) -> int:
        return self.first_row - self.rows_before_file


@dataclass(frozen=True)
class Request:
    interface: Interface
    features: tuple[Feature, ...]
    query_id: str | None
    keep: tuple[str, ...]
    chunk_rows: int
    logged: Wanted | None = None
    inner: Inner = "own"
    warn: Callable[[str, str], None] = lambda topic, message: None  # only the first on each topic is told
    part: str = ""  # sets the queries that are numbered in this file apart from those of other files
    partition: Mapping[str, str | None] = field(default_factory=dict)
    takes_some: bool = False  # a feature that the file has no column for is no error, and is not among the values

    @cached_property
    def forms(self) -> dict[str, frozenset[Form]]:
        """By feature, the forms of the fields that are made of it."""
        found: dict[str, frozenset[Form]] = {}
        for made in self.interface.fields:
            for name in (step.options["name"] for step in steps_below([made.step]) if step.op == "feature"):
                found[name] = found.get(name, frozenset()) | {made.form}
        return found

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.keep if self.query_id is None else (self.query_id, *self.keep)

    @property
    def record_inputs(self) -> list[SignatureInput]:
        return [given for given in self.interface.inputs if given.records]

    def header(self, names: Sequence[str]) -> Header:
        return Header(names, self.interface.features, self.inner)


@dataclass(frozen=True, eq=False)
class Block:
    names: Sequence[str]
    row_count: int
    column: Callable[[int], Any]  # a sequence, or an array of NumPy or Arrow; only those that are used are built
    style: Style = field(default_factory=Style)
    lines: Sequence[int] | None = None  # where each row starts in a text file
    keyed: bool = False  # each row names its own values, so a name may be missing from a whole block
    query_ids: list[str] | None = None  # those that the format itself has
    origins: Sequence[Origin | None] | None = None  # set if the rows are hits in Vespa's own JSON
    notes: Sequence[str] = ()
    is_named: bool = False  # inner objects have been searched, row by row


def keyed_block(rows: Sequence[Mapping[str, Any]], lines: Sequence[int] | None = None) -> Block:
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    return Block(names, len(rows), lambda at: [row.get(names[at]) for row in rows], lines=lines, keyed=True)


class Layout:
    """Which columns hold what was asked for."""

    def __init__(self, names: Sequence[str], request: Request, of_responses: bool = False) -> None:
        self.header = header = request.header(names)
        self.names, self._takes_some = names, request.takes_some
        self.features = {feature: header.columns(feature) for feature in request.features}
        if of_responses:  # a hit's fields are the document's
            self.features.update({feature: [] for feature in request.features if feature.side != Side.DOCUMENT})
        self.texts = {name: header.column(name) for name in request.text_columns}
        self.logged: dict[str, int] = {}
        self.about: dict[str, int | None] = {}  # the columns of `ABOUT_A_HIT`; there are entries only in a log
        wanted, is_whole = request.logged, all(self.features.values())
        if wanted is None or (is_whole and not (wanted.is_certain or of_responses)):
            return
        found = {
            name: position
            for name in (*wanted.numbers, *wanted.tensors, *filter(None, [wanted.score]))
            if (position := logs.logged_column(header, name, of_responses)) is not None
        }
        own = {position for columns in self.features.values() for position in columns}
        if of_responses or is_whole or any(at not in own for name, at in found.items() if name != wanted.score):
            self.logged = found
            self.about = {key: logs.first_column(header, names) for key, names in logs.ABOUT_A_HIT.items()}

    @property
    def is_log(self) -> bool:
        return bool(self.about)

    def used(self) -> list[int]:
        single = [*self.texts.values(), *self.logged.values(), *self.about.values()]
        passed_on = [position for position in single if position is not None]
        return sorted({*passed_on, *(position for columns in self.features.values() for position in columns)})

    def missing(self) -> list[str]:
        """What a log lacks is for its reader to tell, who knows the ways to each of the model's fields."""
        features = [feature.name for feature, columns in self.features.items() if not columns and not self.is_log]
        return features + [name for name, position in self.texts.items() if position is None]

    def require_all(self) -> None:
        missing = self.missing()
        if self._takes_some and any(self.features.values()):
            missing = [name for name, position in self.texts.items() if position is None]
        if not missing:
            return
        absent = [feature for feature in self.features if feature.name in missing]
        remedy = "Add or rename it"
        if any(feature.default is not None or feature.is_list for feature in absent):
            remedy += "; an empty column stands for the default or an empty list"
        if vector := next((feature for feature in absent if np.prod(feature.shape) > 1), None):
            remedy += f"; a vector is one column, or columns {vector.name}_0, {vector.name}_1 and so on"
        if other := next(filter(None, map(self.header.passed_over, missing)), None):
            remedy += f"; {other!r:.60} is not taken, as it may describe something else than the row"
        raise InputError(f"there is no column for {listed(missing)}; found {listed(self.names)}. {remedy}")


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def to_chunks(blocks: Iterable[Block], request: Request) -> Iterator[Chunk]:
    first_row = 0
    layout, is_named = None, False
    seen: set[Feature] = set()
    for block in blocks:
        if layout is None or layout.names != block.names or is_named != block.is_named:
            is_first, is_named = layout is None, block.is_named
            asked = replace(request, inner="none") if is_named else request
            layout = Layout(block.names, asked, block.origins is not None)
            nothing_fits = (request.features and not any(layout.features.values())) or None in layout.texts.values()
            if not block.keyed or (is_first and nothing_fits):
                layout.require_all()
            if request.takes_some:  # once a key has been seen, a row without it has an empty cell
                seen.update(feature for feature, columns in layout.features.items() if columns)
                layout.features = {feature: columns for feature, columns in layout.features.items() if feature in seen}
        yield to_chunk(block, layout, request, first_row)
        first_row += block.row_count


def to_chunk(block: Block, layout: Layout, request: Request, first_row: int) -> Chunk:
    def located(error: CellError, name: str) -> InputError:
        line = f" (line {block.lines[error.row]})" if block.lines else ""
        return InputError(f"row {first_row + error.row + 1}{line}, column {name!r:.80}: {error}")

    values: dict[str, Any] = {}
    lacking = set()
    for feature, columns in layout.features.items():
        cells = _cells(block, feature, columns)
        try:
            if not layout.is_log:
                values[feature.name] = feature_values(
                    feature, cells, block.style, request.forms.get(feature.name, frozenset())
                )
                if not _gives_any(cells, feature, block.style):
                    lacking.add(feature.name)
            elif columns:
                values[feature.name] = logs.known_values(feature, as_list(cells), block.style)
        except CellError as error:
            name = block.names[columns[min(error.item, len(columns) - 1)]] if columns else feature.name
            raise located(error, name) from None
    passed_on = {}
    for name, position in layout.texts.items():
        try:
            passed_on[name] = [""] * block.row_count if position is None else texts(block.column(position))
        except CellError as error:
            raise located(error, name) from None
    query_ids = block.query_ids
    if request.query_id is not None:
        query_ids = [text.strip() for text in passed_on[request.query_id]]
        if "" in query_ids:
            raise located(CellError(query_ids.index(""), "the query id is empty; give each row one"), request.query_id)
    kept = {name: passed_on[name] for name in request.keep}
    log = _log(block, layout, request.logged, located) if request.logged and layout.is_log else None
    return Chunk(first_row, block.row_count, values, query_ids, kept, log=log, lacking=frozenset(lacking))


def _gives_any(cells: Any, feature: Feature, style: Style) -> bool:
    if len(cells) > 1 and _gives_any(cells[:1], feature, style):
        return True
    if is_arrow(cells) and cells.null_count == len(cells):
        return False
    return not all(is_absent(cell, feature, style) for cell in as_list(cells))


def _log(block: Block, layout: Layout, wanted: Wanted, located: Callable[[CellError, str], InputError]) -> Log:
    def column(position: int | None, read: Callable[[Sequence[Any]], list[Any]], blank: Any) -> list[Any]:
        if position is None:
            return [blank] * block.row_count
        try:
            return read(as_list(block.column(position)))
        except CellError as error:
            raise located(error, block.names[position]) from None

    numbers = partial(logs.numbers_of, style=block.style, may_lack=block.origins is not None)
    tensors = partial(logs.tensors_of, style=block.style)
    features = {
        name: column(at, tensors if name in wanted.tensors else numbers, 0) for name, at in layout.logged.items()
    }
    # A row of a table with neither a feature nor a relevance, such as one of totals, is no hit with all unset.
    filled = [block.column(at) for at in (*layout.logged.values(), layout.about["relevance"]) if at is not None]
    for row, cells in enumerate(zip(*filled, strict=True)):
        if all(is_absent(cell, logs.NUMBER, block.style) for cell in cells):
            for values in features.values():
                values[row] = None
    return Log(
        features,
        column(layout.about["relevance"], numbers, None),
        column(layout.about["id"], texts, ""),
        column(layout.about["query"], texts, ""),
        block.origins or [None] * block.row_count,
        block.names,
        block.notes,
    )


def _cells(block: Block, feature: Feature, columns: list[int]) -> Any:
    if len(columns) < 2:
        return block.column(columns[0]) if columns else [None] * block.row_count
    parts = [block.column(position) for position in columns]
    single = replace(feature, shape=(), is_list=False, default=None)
    if not feature.is_list and feature.dtype != "string":
        with suppress(CellError):  # a gap, or a slip that is told below
            return np.stack([np.asarray(feature_values(single, part, block.style)) for part in parts], axis=1)
    rows: list[list[Any] | None] = []
    for cells in zip(*map(as_list, parts), strict=True):
        if feature.is_list:
            rows.append([cell for cell in cells if not is_absent(cell, single, block.style)])
        else:
            absent = all(is_absent(cell, single, block.style) for cell in cells)
            rows.append(None if absent and (feature.dtype != "string" or feature.default is not None) else list(cells))
    return rows
