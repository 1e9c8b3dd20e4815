"""A key of a record that is parsed in several ways is still one feature, from which each reading is computed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Feature, Step
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.scalars import constant_step
from tf2rank.importer.tensorflow.assumptions import RecordKey, record_key


def is_same_reading(left: Feature, right: Feature) -> bool:
    """Whether the two differ in nothing but their names."""
    plain = [repr(replace(feature, name="", default=None)) for feature in (left, right)]
    return plain[0] == plain[1] and _have_same_default(left, right)


def _have_same_default(left: Feature, right: Feature) -> bool:
    defaults = [np.ravel(np.asarray(feature.default)).tolist() for feature in (left, right)]
    return repr(defaults[0]) == repr(defaults[1])  # NaN equals itself


def competing_readings(declared: Iterable[Feature], used: Iterable[Feature]) -> dict[RecordKey, tuple[Feature, ...]]:
    """The used readings of each key of which one came too late to be named after it."""
    first: dict[RecordKey, str] = {}
    for feature in declared:
        first.setdefault(record_key(feature), feature.name)
    by_key: dict[RecordKey, list[Feature]] = {}
    for feature in used:
        if feature.source is not None:
            by_key.setdefault(record_key(feature), []).append(feature)
    return {key: tuple(each) for key, each in by_key.items() if any(feature.name != first[key] for feature in each)}


def common_feature(readings: Sequence[Feature]) -> Feature:
    """One of them if they differ only in shape. Otherwise the values as the record lists them, if any."""
    first = replace(readings[0], name=readings[0].key, required=any(each.required for each in readings))
    if len({each.dtype for each in readings}) > 1:
        raise Refusal(f"the feature {first.key!r} is parsed with several dtypes. Parse it once, and cast it.")
    if len({each.is_nested for each in readings}) > 1:
        raise Refusal(f"the feature {first.key!r} is parsed both as a list and as a list of lists. Parse it once.")
    if all((e.is_list, e.width) == (first.is_list, first.width) and _have_same_default(e, first) for e in readings):
        return first
    if any(each.is_list and each.width != 1 for each in readings):
        raise Refusal(f"the feature {first.key!r} is parsed as items of several sizes. Parse it once, and reshape it.")
    return replace(first, shape=(), is_list=True, default=None)


def reading_of(common: Step, reading: Feature) -> Step:
    if common.is_list == reading.is_list:
        return common
    count, padding = steps.make("count", common), b"" if reading.dtype == "string" else 0
    values = steps.make("to_fixed", common, length=reading.width, padding=padding, truncate=True)
    is_valid = steps.make("equal", count, constant_step(reading.width, "int64"))
    if reading.default is not None:
        is_absent = steps.make("equal", count, constant_step(0, "int64"))
        values = steps.make("select", is_absent, constant_step(reading.default, reading.dtype), values)
        is_valid = steps.make("logical_or", is_valid, is_absent)
    return steps.make(
        "require", values, is_valid, message=f"the model parses {reading.key!r} as {reading.width} values"
    )
