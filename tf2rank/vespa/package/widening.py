"""Whether a float attribute may become a double: its extra digits matter only where the model jumps."""

from tf2rank.ir.nodes import COMPARISONS, Call, CellOrder, Input, Member, Node, Slice, WithLambda
from tf2rank.ir.walk import postorder
from tf2rank.vespa.package.fields import Source
from tf2rank.vespa.package.package import Package

_JUMPING = COMPARISONS | {"!", "%", "&&", "||", "bit", "ceil", "floor", "hamming"}


def may_be_double(package: Package, source: Source) -> bool:
    if source.type != "float":
        return False
    accessors = [accessor for accessor in package.accessors.values() if source.feature in accessor.expression]
    if not all(accessor.cells or any(one.is_fed for one in accessor.sources) for accessor in accessors):
        return False  # a binding computes with it
    names = {accessor.field.name for accessor in accessors}
    reached: set[Node] = set()
    for node in postorder(package.program.results.values()):
        if isinstance(node, Input) and node.name in names:
            reached.add(node)
        elif not reached.isdisjoint(node.operands):
            if _jumps(node) or (isinstance(node, Slice) and not reached.isdisjoint(node.operands[1:])):
                return False
            reached.add(node)
    return True


def _jumps(root: Node) -> bool:
    pending = [root]
    for node in pending:
        if isinstance(node, Member | CellOrder) or (isinstance(node, Call) and node.function in _JUMPING):
            return True
        pending += postorder([node.body]) if isinstance(node, WithLambda) else []
    return False
