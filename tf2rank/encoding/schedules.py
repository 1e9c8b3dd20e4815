"""The order in which steps run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tf2rank.encoding.column import Column
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps import compute_of, is_pointwise, run, steps_below
from tf2rank.encoding.steps.kinds import Compute
from tf2rank.errors import InputError

Schedule: TypeAlias = list[tuple[Step, Compute | None, tuple[Step, ...]]]

_INTO_BUCKETS = ("hash_fast", "hash_strong", "hash_legacy", "cross", "cross_salted")
_MOST_BUCKETS = 1 << 18


def schedule_of(wanted: Sequence[Step], compute_of: Callable[[Step], Compute | None] = compute_of) -> Schedule:
    """Arithmetic on a hash bucket, of which a partitioned embedding has dozens of steps, becomes one table."""
    order = steps_below(wanted)
    buckets = _buckets_behind(order)
    needed = set(wanted)
    schedule: Schedule = []
    for step in reversed(order):
        if step in needed:
            bucket = buckets.get(step, step)
            table = None if bucket is step else _tabulated(step, bucket)
            same = _as_one_lookup(step) or step
            schedule.append((step, table, (bucket,)) if table else (step, compute_of(same), same.operands))
            needed.update(schedule[-1][2])
    return schedule[::-1]


def _as_one_lookup(step: Step) -> Step | None:
    """A vocabulary with a mask token, as Keras writes it, is a vocabulary with one more key."""
    if step.op != "select":
        return None
    test, masked, lookup = step.operands
    if test.op != "equal" or lookup.op != "lookup" or lookup.operands[0] not in test.operands:
        return None
    (word,) = lookup.operands
    token = test.operands[test.operands[0] is word]
    if word.dtype != "string" or not all(
        x.op == "constant" and x.width == 1 and not x.is_list for x in (token, masked)
    ):
        return None
    keys = np.append(lookup.options["keys"], token.options["values"])
    values = np.append(lookup.options["values"], masked.options["values"])
    return replace(lookup, options={**lookup.options, "keys": keys, "values": values})


def _buckets_behind(order: Sequence[Step]) -> dict[Step, Step]:
    """For each step that is a function of one hash bucket and nothing else, the step that gives the bucket."""
    found: dict[Step, Step] = {}
    for step in order:
        if step.width != 1:
            continue
        sources = {found.get(operand) for operand in step.operands if operand.op != "constant" or operand.is_list}
        if len(sources) == 1 and (source := sources.pop()) and is_pointwise(step.op) and step.dtype != "string":
            found[step] = source
        elif step.op in _INTO_BUCKETS and 0 < step.options["buckets"] <= _MOST_BUCKETS:
            found[step] = step
    return found


def _tabulated(step: Step, bucket: Step) -> Compute | None:
    count = bucket.options["buckets"]
    every_bucket = Column(
        np.arange(count, dtype=bucket.dtype)[:, None], np.array([0, count]) if bucket.is_list else None
    )
    try:
        table = run(step, {bucket: every_bucket}).values.ravel()
    except InputError:  # for some bucket, which may never come up
        return None
    return lambda column: Column(table.take(column.values), column.splits)
