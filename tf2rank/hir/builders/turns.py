"""What a loop's variables need between its turns."""

from tf2rank.hir.axes import dims_of
from tf2rank.hir.builders.layout import with_names
from tf2rank.hir.values import Computed, Operand
from tf2rank.ir import build


def with_first_names(value: Operand) -> Operand:
    """Each turn starts from the same dimension names, so that all turns can share their weights."""
    if not isinstance(value, Computed):
        return value
    names = dict(zip(sorted(dims_of(value.axes)), build.dimension_names(), strict=False))
    hidden = set(value.node.type.names).difference(names)
    return value if hidden or list(names) == list(names.values()) else with_names(value, names)
