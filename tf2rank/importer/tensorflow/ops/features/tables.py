"""Lookup tables: filled by the initialiser from constants or files, or restored from the checkpoint."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf2rank.hir.axes import Filter
from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.elementwise import apply, compare, select
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims
from tf2rank.hir.dtypes import exceeds_doubles, numpy_dtype
from tf2rank.hir.nodes import Opaque, is_from_features
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Failed, Known, Operand, Resource, Value, known
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.ops.state import resource
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers
from tf2rank.importer.tensorflow.unsupported import RANDOM, STATEFUL
from tf2rank.importer.tensorflow.walker import attempt, lowered
from tf2rank.ir.graphs import postorder
from tf2rank.ir.program import Limit
from tf2rank.ir.tensor import Array
from tf2rank.savedmodel.bindings import called_function

_WHOLE_LINE, _LINE_NUMBER = -2, -1
_MOST_KEYS_SCANNED = 4096


@dataclass(frozen=True, eq=False)
class Vocabulary(Value):
    description = "a lookup table"

    keys: Known
    values: Known
    reserved_keys: tuple[Known, ...] = ()  # looking one up is an error


@dataclass(eq=False, kw_only=True)
class _Table(Resource):
    description = "a lookup table"

    key_dtype: str
    value_dtype: str
    unused_keys: list[Array]  # a dense hash table saves its free buckets too, under these


_KINDS = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
_FILLING = ("InitializeTable", "LookupTableImport")  # how the names of such ops start

# The dynamic embeddings of Recommenders Addons, which are mutable tables of vectors under other names.
_DYNAMIC = ("TFRA>CuckooHashTable", "TFRA>HkvHashTable")


@lowers(*_KINDS, *(f"{kind}V2" for kind in _KINDS), *(f"Anonymous{kind}" for kind in _KINDS))
@lowers(*(f"{kind}OfTensors" for kind in _DYNAMIC))
def table(op: Op) -> Value:
    unused = [op.array(index) for index in range(len(op.inputs))]
    dtypes = {name: op.attrs[name] for name in ("key_dtype", "value_dtype")}
    if not all(isinstance(dtype, str) for dtype in dtypes.values()):
        raise Refusal("it is damaged: its key_dtype or value_dtype is no type. Export the model again.")
    return resource(op, _Table(op.path, op.type, **dtypes, unused_keys=unused))


def _is_immutable(table: _Table) -> bool:
    """Such a table keeps what first fills it, so filling it on every call is no state."""
    return table.op in ("HashTable", "HashTableV2", "AnonymousHashTable")


def _initialise(op: Op, read: Callable[[Op, _Table], Vocabulary]) -> Work[Outputs]:
    """Note how to fill the table. It is filled only if an output reads it."""
    handle = yield op.inputs[0]
    if not isinstance(handle, _Table):
        return handle
    if not op.frame.context.is_initialising and not _is_immutable(handle):
        op.frame.context.written[handle.name] = (op.path, op.type)
        raise Refusal(STATEFUL)

    earlier = handle.contents
    if earlier is not None and not op.frame.context.is_initialising:
        return []

    def fill() -> Work[Outputs]:
        inputs = []
        for waiting in op.inputs:
            inputs.append((yield waiting))
        failures = tuple(value for value in inputs if isinstance(value, Failed))
        if failures:
            return Failed(None, failures)
        added = read(op.with_inputs(inputs), handle)
        before = (yield earlier) if earlier is not None and "Insert" in op.type else None
        return _together(handle, before, added) if isinstance(before, Vocabulary) else before or added

    def start() -> Work[Value]:
        return (yield from attempt(op, fill()))[0]

    handle.contents = Lazy(op.path, start)
    return []


@controls(
    "InitializeTable",
    "InitializeTableV2",
    "LookupTableImport",
    "LookupTableImportV2",
    "LookupTableInsert",
    "LookupTableInsertV2",
    *(f"{kind}{how}" for kind in _DYNAMIC for how in ("Import", "Insert")),
)
def from_tensors(op: Op) -> Work[Outputs]:
    return (yield from _initialise(op, lambda given, table: _vocabulary(table, given.array(1), given.array(2))))


@controls("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
def from_file(op: Op) -> Work[Outputs]:
    return (yield from _initialise(op, _read_file))


def _vocabulary(table: _Table, keys: Array, values: Array) -> Vocabulary:
    if table.unused_keys:
        if keys.size != len(keys):
            raise Refusal("its keys are vectors. Use a table with one string or integer as each key.")
        used = ~np.isin(keys.ravel(), np.concatenate([unused.ravel() for unused in table.unused_keys]))
        keys, values = keys.ravel()[used], values[used]
    return Vocabulary(
        known(keys.ravel(), table.key_dtype),
        known(values.reshape(keys.size, *values.shape[keys.ndim :]), table.value_dtype),
        tuple(known(key.reshape(()), table.key_dtype) for key in table.unused_keys),
    )


def _together(table: _Table, first: Vocabulary, second: Vocabulary) -> Vocabulary:
    """The later value of a key wins."""
    keys, values = (
        np.concatenate([a.array, b.array]) for a, b in ((first.keys, second.keys), (first.values, second.values))
    )
    latest = list({key: place for place, key in enumerate(keys.tolist())}.values())
    return _vocabulary(table, keys[latest], values[latest])


def _read_file(op: Op, table: _Table) -> Vocabulary:
    saved, given = op.frame.context.saved, os.fsdecode(op.array(1).item())
    path = Path(given) if Path(given) in saved.assets.values() else saved.asset_path(os.path.basename(given))
    lines = path.read_bytes().replace(b"\r\n", b"\n").split(b"\n")
    if not lines[-1]:
        lines.pop()
    count = op.attrs["vocab_size"]
    if len(lines) < count or b"" in (lines := lines if count < 0 else lines[:count]):
        raise Refusal(f"{path} has an empty line or fewer than {count} lines. Restore the exported file.")

    def column(index: int, dtype: str) -> Array:
        if index == _LINE_NUMBER:
            return np.arange(len(lines)) + int(op.attrs.get("offset", 0))
        try:
            texts = lines if index == _WHOLE_LINE else [line.split(op.attrs["delimiter"])[index] for line in lines]
            parse = float if dtype.startswith("float") else int
            return np.array(texts if dtype == "string" else list(map(parse, texts)), numpy_dtype(dtype))
        except (IndexError, OverflowError, ValueError):
            raise Refusal(f"a line of {path} has no {dtype} in column {index}. Restore the exported file.") from None

    return _vocabulary(
        table, column(op.attrs["key_index"], table.key_dtype), column(op.attrs["value_index"], table.value_dtype)
    )


def _run_fillers(op: Op) -> Work[None]:
    """Evaluate the nodes of the signature that fill tables. Other effects wait until the outputs are done."""
    context, functions = op.frame.context, op.frame.context.saved.functions
    frames = [frame for frame in dict.fromkeys(begun.frame for begun in context.ops) if frame.body.name]
    waiting = [(frame, name) for frame in frames for name in frame.body.nodes]
    if not op.frame.body.name:
        waiting.append((op.frame, op.path.removeprefix(op.frame.prefix)))
    seen = set(waiting)
    while waiting:
        frame, name = waiting.pop()
        node = frame.body.nodes[name]
        earlier = (*node.controls, *(tensor.node for tensor in node.inputs))
        more = [(frame, other) for other in earlier if other in frame.body.nodes]
        if node.op.startswith(_FILLING):
            yield frame.node(name)
        elif (callee := called_function(node, functions)) and not any(
            f.prefix == f"{frame.prefix}{name}/" for f in frames
        ):
            inner = frame.inner(callee, frame.prefix + name, list(map(frame.tensor, node.inputs)), None)
            more += [(inner, name) for name in inner.body.nodes]
        waiting += [each for each in more if each not in seen]
        seen.update(more)


def contents(op: Op) -> Work[Value]:
    table = yield op.inputs[0]
    if not isinstance(table, _Table):
        return table
    context = op.frame.context
    context.read.add(table.name)
    if table.contents is None and _is_immutable(table):
        yield from _run_fillers(op)
    if table.contents is None:
        stored = context.saved.stored_table(table.name) if table.name in context.saved.graph.nodes else None
        if stored is None:
            raise Refusal(f"nothing in the model fills its table {table.name!r}. Export it with its initialiser.")
        table.contents = _vocabulary(table, *stored)
    return (yield table.contents)


@controls("LookupTableSize", "LookupTableSizeV2", *(f"{kind}Size" for kind in _DYNAMIC))
def size(op: Op) -> Work[Outputs]:
    found = yield from contents(op)
    return known(len(set(found.keys.array.tolist())), "int64") if isinstance(found, Vocabulary) else found


@controls("LookupTableFind", "LookupTableFindV2", *(f"{kind}Find" for kind in _DYNAMIC))
def find(op: Op) -> Work[Outputs]:
    inputs = [(yield from contents(op)), (yield op.inputs[1]), (yield op.inputs[2])]
    if op.type.startswith(_DYNAMIC) and _is_noise(inputs[2]):
        return lowered(op.with_inputs(inputs[:2]), _find_stored)
    return lowered(op.with_inputs(inputs), _find)


def _is_noise(value: Value) -> bool:
    nodes = postorder([value.node]) if isinstance(value, Computed) else []
    return any(isinstance(node, Opaque) and node.reason == RANDOM for node in nodes)


def _find_stored(op: Op) -> Value:
    """A dynamic embedding's initializer is random by default, but matters only for the ids that are not stored."""
    found = op.special(0, Vocabulary)
    rows = _looked_up(as_computed(op[1]), found.keys, known(np.arange(len(found.keys.array)), "int64"), np.array(-1))
    # What holds for the batch's distinct ids holds for all of them.
    with_repeats = tuple(
        tuple(part for part in axis if not (isinstance(part, Filter) and isinstance(part.condition, Opaque)))
        for axis in rows.axes
    )
    op.check(
        compare(">=", Computed(rows.node, with_repeats, "int64"), known(0, "int64")),
        "an id is not in the dynamic embedding, whose initializer then draws random numbers; export the model with "
        'initializer="zeros"',
        limit=Limit.BATCH,
    )
    return _rows_or_default(found.values, rows, known(0, found.values.dtype))


def _find(op: Op) -> Value:
    found, keys, default = op.special(0, Vocabulary), as_computed(op[1]), op[2]
    for reserved in found.reserved_keys:
        op.check(compare("!=", keys, reserved), "a key is the table's empty_key or deleted_key")
    values, count = found.values, len(found.keys.array)
    if not count and isinstance(default, Known):
        return broadcast_to(default, (*keys.shape, *(default.shape if values.rank > 1 else ())))
    if values.array.size == count and not default.rank:
        values = Known(values.array.reshape(count), values.dtype)
    is_small = keys.dtype != "string" and 0 < count <= _MOST_KEYS_SCANNED and not exceeds_doubles(found.keys.array)
    if is_small and not is_from_features(keys.node):
        # The key is computed in the model, so the search is done there too.
        is_key = compare("==", expand_dims(keys, -1), found.keys)
        rows = as_computed(reduce(select(is_key, known(np.arange(count), "int64"), known(-1, "int64")), "max", [-1]))
    elif values.rank == 1 and isinstance(default, Known) and default.array.size == 1:
        return _looked_up(keys, found.keys, values, default.array.reshape(()))
    else:
        rows = _looked_up(keys, found.keys, known(np.arange(count), "int64"), np.array(-1))
    return _rows_or_default(values, rows, default)


def _looked_up(keys: Computed, known_keys: Known, values: Known, default: Array) -> Computed:
    options = {"keys": known_keys.array, "values": values.array, "default": default}
    return as_computed(apply("lookup", [keys], values.dtype, **options))


def _rows_or_default(values: Known, rows: Computed, default: Operand) -> Operand:
    """The values' rows, and the default for row -1."""
    is_missing, last = compare("<", rows, known(0, "int64")), len(values.array)
    if isinstance(default, Known) and default.rank < values.rank:
        extended = np.concatenate([values.array, np.broadcast_to(default.array, (1, *values.array.shape[1:]))])
        return gathering.gather(
            known(extended, values.dtype), as_computed(select(is_missing, known(last, "int64"), rows)), 0
        )
    for _ in range(values.rank - 1):
        is_missing = expand_dims(is_missing, -1)
    return select(is_missing, default, gathering.gather(values, rows, 0))
