"""From the encoder's columns to a compiled plan's inputs, each in the cheapest form that the plan can take."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tf2rank.encoding.column import Column
from tf2rank.encoding.forms import former
from tf2rank.encoding.interface import Field, Form, Interface, Step
from tf2rank.encoding.raw import RawFormer
from tf2rank.ir import nodes as ir
from tf2rank.runtime.blocks.recipes import LabelPlace
from tf2rank.runtime.plan import CompiledPlan


class Feed(NamedTuple):
    node: ir.Node
    step: Step
    value_of: Callable[[Column], Any]


def single_labels(interface: Interface) -> frozenset[str]:
    """The fields that hold at most one label in a row."""
    labels = (field for field in interface.fields if field.form is Form.LABEL and _can_be_looked_up(field))
    return frozenset(field.name for field in labels if field.step.width == 1 and not field.step.is_list)


def plan_feeds(plan: CompiledPlan, interface: Interface) -> tuple[tuple[str, ...], list[Feed]]:
    """The fields that the plan reads, and a feed for each of its inputs."""
    fields = {field.name: field for field in interface.fields}
    raw = plan.raw_inputs({field.name for field in interface.fields if field.form is Form.BAG})
    names, feeds = [], []
    for node in plan.inputs:
        field = fields[node.field if isinstance(node, LabelPlace) else node.name]
        value_of: Callable[[Column], Any] = former(field)
        if isinstance(node, LabelPlace):
            value_of = partial(node.numbering.find_values, drops_empty=True)
        elif (
            field.name in raw and field.form is not Form.LABEL and (field.form is Form.LIST or _can_be_looked_up(field))
        ):
            value_of = RawFormer(field)
        names.append(field.name)
        feeds.append(Feed(node, field.step, value_of))
    return tuple(dict.fromkeys(names)), feeds


def _can_be_looked_up(field: Field) -> bool:
    return field.step.dtype in ("string", "int32", "int64")
