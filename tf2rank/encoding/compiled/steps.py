"""The steps that have machine code. Each maker gives None if it has none for the step's options."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from tf2rank.encoding.column import Column, common_row_count
from tf2rank.encoding.compiled import hashes, lists
from tf2rank.encoding.compiled.strings import DROPPED, INT64, UINT8, pack, packed, split, translated
from tf2rank.encoding.compiled.tables import IntegerTable, StringTable
from tf2rank.encoding.interface import Step
from tf2rank.encoding.packed import Packed
from tf2rank.encoding.steps import compute_of
from tf2rank.encoding.steps.hashes import DEFAULT_SEED, as_unsigned
from tf2rank.encoding.steps.kinds import Compute, as_bytes, single_value
from tf2rank.encoding.steps.patterns import ascii_set
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_COMPUTED_CELLS
from tf2rank.machine.lazy import Routine

_Attempt: TypeAlias = Callable[..., Column | None]  # of the operands' columns; None if it declines them

_SMALL = 256
_EVERY_BYTE = bytes(range(256))
_OCTETS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float32).tobytes()


def compiled_compute_of(step: Step) -> Compute | None:
    """As `compute_of`."""
    general = compute_of(step)
    attempt = _MAKERS[step.op](step) if step.op in _MAKERS else None
    if general is None or attempt is None:
        return general
    return lambda *columns: attempt(*columns) or general(*columns)


def _of_strings(function: Callable[[Packed], Column | None]) -> _Attempt:
    return lambda column: (strings := packed(column)) and function(strings)


def _text(step: Step, option: str, default: str = "") -> bytes:
    return as_bytes(step.options.get(option, default), option)


def _hashed(routine: Routine, column: Column, *options: Any) -> Column | None:
    if (strings := packed(column)) is None:
        return None
    values = np.empty(strings.spans.shape, INT64)
    return None if routine.run(strings.data, strings.spans, values, *options) < 0 else Column(values, column.splits)


def _words(numbers: Any) -> Array:
    return np.array([as_unsigned(number, "a key") for number in numbers], np.uint64)


def _hash(routine: Routine, step: Step) -> _Attempt:
    options = [int(step.options["buckets"]), *([_words(step.options["key"])] if "key" in step.options else [])]
    return lambda column: _hashed(routine, column, *options)


def _lookup(step: Step) -> _Attempt | None:
    keys, dtype = step.options["keys"], step.operands[0].dtype
    if "uint64" in (dtype, keys.dtype.name) or (dtype != "string" and keys.dtype.kind not in "iub"):
        return None

    @cache
    def prepared() -> tuple[Any, Array]:
        strings = pack(np.ascontiguousarray(keys)) if dtype == "string" else None
        table = strings and StringTable(strings) if dtype == "string" else IntegerTable(keys)
        return table, np.append(step.options["values"], single_value(step.options["default"], "default", step.dtype))

    def look_up(column: Column) -> Column | None:
        table, values = prepared()
        wanted = packed(column) if dtype == "string" else column.values
        return None if table is None or wanted is None else Column(values.take(table.find(wanted)), column.splits)

    return look_up


def _as_string(step: Step) -> _Attempt | None:
    """Of small integers, such as the numbers of classes."""
    general = compute_of(step)
    if step.operands[0].dtype != "int64" or general is None:
        return None
    table = cache(lambda: general(Column(np.arange(_SMALL)[:, None])).values.ravel())

    def write(column: Column) -> Column | None:
        are_small = not np.count_nonzero(column.values & -_SMALL)
        return Column(table().take(column.values), column.splits) if are_small else None

    return write


def _comparison(step: Step) -> _Attempt | None:
    """Of strings with one constant, as with a mask token."""
    places = [place for place, x in enumerate(step.operands) if x.op == "constant" and x.width == 1]
    if step.operands[0].dtype != "string" or not places:
        return None
    constant = step.operands[places[0]].options["values"]
    answers = np.array([step.op == "equal", step.op != "equal"])
    table = cache(lambda: (strings := pack(constant.copy())) and StringTable(strings))

    def compare(*columns: Column) -> Column | None:
        strings, found = packed(columns[1 - places[0]]), table()
        return Column(answers.take(found.find(strings)), strings.splits) if strings and found else None

    return compare


def _change_case(change: Callable[[bytes], bytes], step: Step) -> _Attempt | None:
    table = np.array(list(change(_EVERY_BYTE)), INT64)
    return None if _text(step, "encoding") else _of_strings(lambda column: translated(column, table, change))


def _regex_replace(step: Step) -> _Attempt | None:
    """Of single characters by one or none, as in stripping punctuation."""
    found, rewrite = ascii_set(_text(step, "pattern")), _text(step, "rewrite")
    if not found or not step.options.get("replace_global", True) or rewrite == b"\\":
        return None
    members, takes_runs = found
    if len(rewrite) > (0 if takes_runs else 1):
        return None
    table = np.arange(256, dtype=INT64)
    table[list(members)] = rewrite[0] if rewrite else DROPPED
    return _of_strings(lambda column: translated(column, table))


def _at_bytes(delimiters: bytes, skips_empty: bool) -> _Attempt:
    is_delimiter = bytes(byte in delimiters for byte in _EVERY_BYTE)
    return _of_strings(lambda column: split(column, is_delimiter, skips_empty))


def _split(step: Step) -> _Attempt | None:
    separator = _text(step, "separator")
    if step.options.get("max_split", -1) >= 0 or len(separator) > 1:
        return None
    return _at_bytes(separator or b" \t\n\r\x0b\x0c", skips_empty=not separator)


def _split_any(step: Step) -> _Attempt | None:
    delimiters = _text(step, "delimiters", " ")
    return _at_bytes(delimiters, skips_empty=True) if delimiters and step.options.get("skip_empty", True) else None


def _to_fixed(step: Step) -> _Attempt | None:
    if step.dtype != "int64" or step.operands[0].width != 1:
        return None
    options = step.width, bool(step.options.get("truncate")), single_value(step.options["padding"], "padding", "int64")

    def pad(column: Column) -> Column | None:
        values = np.empty((column.row_count, step.width), INT64)
        return None if lists.pad.run(column.values, column.splits, *options, values) < 0 else Column(values)

    return pad


def _fingerprints(column: Column, step: Step) -> Column | None:
    if step.dtype == "string":
        return _hashed(hashes.farm, column, 0)
    return Column(np.ascontiguousarray(column.values, INT64), column.splits)


def _is_salted(step: Step) -> bool:
    return any(step.options.get(option) is not None for option in ("strong", "salt"))


def _state(step: Step, hash_key: Any, buckets: int) -> _Attempt:
    seed, last = _words([hash_key]), len(step.operands) - 1

    def fold(*columns: Column) -> Column | None:
        state = None
        for place, column in enumerate(columns):
            prints, modulus = _fingerprints(column, step.operands[place]), buckets if place == last else 0
            if prints is None:
                return None
            state = _folded_pairs(state, prints, modulus) if state else _folded_seed(seed, prints, modulus)
            if state is None:
                return None
        return state

    return fold


def _folded_seed(seed: Array, prints: Column, buckets: int) -> Column | None:
    states = np.empty(prints.values.shape, INT64)
    return (
        None if hashes.fold_into_seed.run(seed, prints.values, states, buckets) < 0 else Column(states, prints.splits)
    )


def _folded_pairs(state: Column, prints: Column, buckets: int) -> Column | None:
    rows, left, right = common_row_count((state, prints)), state.flat_splits(), prints.flat_splits()
    splits = np.empty(rows + 1, INT64)
    count = lists.count_pairs.run(left, right, splits)
    if not 0 <= count <= MAX_COMPUTED_CELLS:
        return None
    states = np.empty((count, 1), INT64)
    if hashes.fold_pairs.run(state.values, left, prints.values, right, rows, states, buckets) != count:
        return None
    if state.splits is None and prints.splits is None:
        return Column(states.reshape(rows, state.values.shape[1] * prints.values.shape[1]))
    return Column(states, splits)


def _cross(step: Step) -> _Attempt:
    return _state(step, step.options.get("hash_key", DEFAULT_SEED), int(step.options["buckets"]) or 2**63 - 1)


def _bits(words: Column | None, as_shares: bool) -> Column | None:
    if words is None:
        return None
    cells = np.empty((len(words.values), words.values.shape[1] * 64 * 4), UINT8)
    outcome = hashes.bits.run(words.values, as_shares, _OCTETS, cells)
    return None if outcome < 0 else Column(cells.view(np.float32), words.splits)


def _cross_state(step: Step) -> _Attempt | None:
    if step.options["hash_key"] is None or _is_salted(step):
        return None
    state = _state(step, step.options["hash_key"], 0)
    return lambda *columns: _bits(state(*columns), as_shares=False)


def _cross_share(step: Step) -> _Attempt | None:
    return None if _is_salted(step) else lambda column: _bits(_fingerprints(column, step.operands[0]), as_shares=True)


_MAKERS: dict[str, Callable[[Step], _Attempt | None]] = {
    "hash_fast": partial(_hash, hashes.farm),
    "hash_strong": partial(_hash, hashes.sip),
    "hash_legacy": partial(_hash, hashes.murmur),
    "lookup": _lookup,
    "as_string": _as_string,
    "equal": _comparison,
    "not_equal": _comparison,
    "lower": partial(_change_case, bytes.lower),
    "upper": partial(_change_case, bytes.upper),
    "regex_replace": _regex_replace,
    "split": _split,
    "split_any": _split_any,
    "to_fixed": _to_fixed,
    "cross": _cross,
    "cross_state": _cross_state,
    "cross_share": _cross_share,
}
