"""From the bytes of a module to its functions. MLIR's page "MLIR Bytecode Format" describes the layout."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from tf2rank.errors import SavedModelError
from tf2rank.importer.stablehlo.bytecode.entries import Encoded, Entries
from tf2rank.importer.stablehlo.bytecode.stream import Stream, entry, text
from tf2rank.importer.stablehlo.bytecode.versions import LAYOUTS, typed_attributes
from tf2rank.importer.stablehlo.module import DamagedModule, Module, Operation, Region, Variable
from tf2rank.limits import MAX_MODULE_NESTING

_Item = TypeVar("_Item")

_MAGIC = b"ML\xefR"
_STRINGS, _DIALECTS, _ENTRIES, _OFFSETS, _IR, _PROPERTIES = 0, 1, 2, 3, 4, 8

# The version of the bytecode that brought each change.
_DIALECT_VERSIONS, _NESTED_SECTIONS, _USE_LISTS, _OPTIONAL_LOCATIONS, _STORED_PROPERTIES, _NEWEST = range(1, 7)

# What an op's mask says that it has.
_HAS_DICTIONARY, _HAS_RESULTS, _HAS_OPERANDS, _HAS_SUCCESSORS, _HAS_REGIONS, _HAS_USE_LISTS, _HAS_PROPERTIES = (
    1 << bit for bit in range(7)
)

_LAYER = re.compile(r"[\w.\- ]+")
_CONTROL_SCOPE = re.compile(r"while|body|cond|branch_\d+_fun|closed_call|checkpoint|remat\d*|rematted_computation")


def read_module(data: bytes) -> Module:
    if not data.startswith(_MAGIC):
        raise DamagedModule("it is not MLIR bytecode")
    stream = Stream(data, len(_MAGIC))
    version, producer = stream.number(), stream.terminated()[:40]
    if version > _NEWEST:
        raise SavedModelError(
            f"its StableHLO module, from {producer!r}, has bytecode version {version}, and tf2rank reads up to "
            f"{_NEWEST}. Upgrade tf2rank, or export the model with an older JAX."
        )
    sections = {}
    while stream.remaining:
        code, section = stream.section()
        sections[code] = section
    if missing := {_STRINGS, _DIALECTS, _ENTRIES, _OFFSETS, _IR}.difference(sections):
        raise DamagedModule(f"it lacks section {min(missing)}")
    return Module(producer, _Reader(version, sections).functions())


class _Reader:
    def __init__(self, version: int, sections: Mapping[int, Stream]) -> None:
        self._version, self._code = version, sections[_IR]
        self._strings = _read_strings(sections[_STRINGS])
        self._read_dialects(sections[_DIALECTS])
        self._entries = self._read_entries(sections[_OFFSETS], sections[_ENTRIES])
        stored = sections.get(_PROPERTIES)
        self._properties = stored.many(lambda: stored.part(stored.number())) if stored else ()
        self._attributes: dict[tuple[str, int | None, int | None], Mapping[str, Any]] = {}

    def functions(self) -> dict[str, Region]:
        _, top = self._block(self._code, [], 0, 0)
        if len(top) != 1 or len(top[0].regions) != 1:
            raise DamagedModule("it holds no module")
        functions = {}
        for operation in top[0].regions[0].operations:
            if operation.name == "func" and len(operation.regions) == 1:
                functions[operation.attributes["sym_name"]] = operation.regions[0]
            elif "func" in operation.name:
                raise SavedModelError(
                    f"its module has functions of the unknown kind {operation.name!r}. "
                    "Upgrade tf2rank, or export the model with a JAX from 0.4.8 to 0.12."
                )
        return functions

    def _string(self, stream: Stream, is_flagged: bool) -> tuple[str, bool]:
        index, flag = stream.flagged() if is_flagged else (stream.number(), False)
        return entry(self._strings, index, "string"), flag

    def _read_dialects(self, stream: Stream) -> None:
        def dialect() -> str:
            name, has_version = self._string(stream, self._version >= _DIALECT_VERSIONS)
            if has_version:
                stream.section()
            return name

        self._dialects = stream.many(dialect)
        if self._version >= _OPTIONAL_LOCATIONS:
            stream.number()  # how many op names follow
        is_flagged = self._version >= _STORED_PROPERTIES
        self._op_names = self._by_dialect(stream, lambda owner: f"{owner}.{self._string(stream, is_flagged)[0][:80]}")

    def _by_dialect(self, stream: Stream, read: Callable[[str], _Item]) -> list[_Item]:
        items: list[_Item] = []
        while stream.remaining:
            dialect = entry(self._dialects, stream.number(), "dialect")[:80]
            items += stream.many(lambda: read(dialect))  # noqa: B023
        return items

    def _read_entries(self, offsets: Stream, data: Stream) -> Entries:
        def encoded(dialect: str) -> Encoded:
            size, is_binary = offsets.flagged()
            part = data.part(size)
            return Encoded(dialect, part if is_binary else None)

        attribute_count, _ = offsets.number(), offsets.number()
        every = self._by_dialect(offsets, encoded)
        return Entries(self._strings, every[:attribute_count], every[attribute_count:])

    def _block(
        self, stream: Stream, values: list[Variable | None], start: int, depth: int
    ) -> tuple[tuple[Variable, ...], tuple[Operation, ...]]:
        """`values` has room for the block's own from `start` on."""

        def define(variables: tuple[Variable, ...]) -> None:
            nonlocal start
            if start + len(variables) > len(values):
                raise DamagedModule("a region defines more values than it declares")
            values[start : start + len(variables)] = variables
            start += len(variables)

        def operation() -> Operation:
            read = self._operation(stream, values, depth)
            define(read.results)
            return read

        count, has_arguments = stream.flagged()
        arguments = stream.many(lambda: self._argument(stream)) if has_arguments else ()
        if has_arguments and self._version >= _USE_LISTS and stream.byte():
            _skip_use_lists(stream, len(arguments))
        define(arguments)
        return arguments, stream.repeat(count, operation)

    def _argument(self, stream: Stream) -> Variable:
        index, has_location = stream.flagged() if self._version >= _OPTIONAL_LOCATIONS else (stream.number(), True)
        if has_location:
            stream.number()
        return Variable(self._entries.type(index))

    def _operation(self, stream: Stream, values: list[Variable | None], depth: int) -> Operation:
        def operand() -> Variable:
            if (variable := entry(values, stream.number(), "value")) is None:
                raise DamagedModule(f"a {name} reads a value before it is computed")
            return variable

        name, mask, location = entry(self._op_names, stream.number(), "op name"), stream.byte(), stream.number()
        dictionary = stream.number() if mask & _HAS_DICTIONARY else None
        properties = stream.number() if mask & _HAS_PROPERTIES else None
        results = stream.many(lambda: Variable(self._entries.type(stream.number()))) if mask & _HAS_RESULTS else ()
        operands = stream.many(operand) if mask & _HAS_OPERANDS else ()
        if mask & _HAS_SUCCESSORS:
            raise DamagedModule(f"a {name} jumps to another block")
        if mask & _HAS_USE_LISTS:
            _skip_use_lists(stream, len(results))
        regions = self._regions(stream, values, depth + 1) if mask & _HAS_REGIONS else ()
        if (key := (name, dictionary, properties)) not in self._attributes:
            self._attributes[key] = self._read_attributes(*key) if name in LAYOUTS else {}
        scope = _scope(self._entries.location_name(location))
        return Operation(
            LAYOUTS[name][0] if name in LAYOUTS else name, operands, results, self._attributes[key], regions, scope
        )

    def _read_attributes(self, name: str, dictionary: int | None, properties: int | None) -> Mapping[str, Any]:
        named = {} if dictionary is None else self._entries.attribute(dictionary)
        if not isinstance(named, dict):
            raise DamagedModule(f"the attributes of a {name} are no dictionary")
        if properties is not None:
            stream = entry(self._properties, properties, "property list").copy()
            named = named | {key: self._entries.attribute(stream.number()) for key in LAYOUTS[name][1]}
        return typed_attributes(name, named)

    def _regions(self, stream: Stream, values: list[Variable | None], depth: int) -> tuple[Region, ...]:
        if depth > MAX_MODULE_NESTING:
            raise DamagedModule(f"its regions nest over {MAX_MODULE_NESTING} deep")
        count, is_isolated = stream.flagged()
        if is_isolated and self._version >= _NESTED_SECTIONS:
            _, stream = stream.section()
        return stream.repeat(count, lambda: self._region(stream, [] if is_isolated else values, depth))

    def _region(self, stream: Stream, values: list[Variable | None], depth: int) -> Region:
        """Its values are numbered on from the end of those of the region around it."""
        blocks = stream.number()
        if not blocks:
            return Region((), (), ())
        start, count = len(values), stream.number()
        if blocks > 1 or count > stream.remaining:
            raise DamagedModule(f"a region has {blocks:,} blocks and {count:,} values")
        values += [None] * count
        arguments, operations = self._block(stream, values, start, depth)
        del values[start:]
        if operations and operations[-1].name == "return":
            return Region(arguments, operations[:-1], operations[-1].operands)
        return Region(arguments, operations, ())


def _read_strings(stream: Stream) -> list[str]:
    lengths = stream.many(stream.number)
    return [text(stream.raw(length)[:-1]) for length in reversed(lengths)]


def _skip_use_lists(stream: Stream, value_count: int) -> None:
    def skip() -> None:
        if value_count > 1:
            stream.number()
        stream.repeat(stream.flagged()[0], stream.number)

    stream.repeat(stream.number() if value_count > 1 else 1, skip)


@lru_cache(maxsize=1024)
def _scope(location_name: str) -> tuple[str, ...]:
    """The layers in a name such as `jit(f)/model/dense/dot_general[parameters]`."""
    unwrapped = re.sub(r"\b(?:vmap|jvp|transpose)\(([\w./-]*)\)", r"\1", location_name[:1000].partition("[")[0])
    *scopes, _ = re.sub(r"\([^()]*\)", "()", unwrapped).split("/")
    return tuple(scope for scope in scopes if _LAYER.fullmatch(scope) and not _CONTROL_SCOPE.fullmatch(scope))
