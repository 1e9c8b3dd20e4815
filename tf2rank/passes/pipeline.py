"""The optimiser: which rules run, in which order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tf2rank.encoding.interface import Field, Interface
from tf2rank.ir.nodes import Input, Node, Rename
from tf2rank.ir.program import Program
from tf2rank.ir.trees import with_trees
from tf2rank.ir.walk import postorder, substitute
from tf2rank.passes.patterns import keeps_order
from tf2rank.passes.rewrite import Rules, rewrite
from tf2rank.passes.rules import (
    activations,
    affine,
    broadcasts,
    casts,
    constants,
    gathers,
    identities,
    layout,
    lookups,
    regroup,
    renames,
    scalars,
    selected_cells,
    selects,
    split,
    views,
)
from tf2rank.passes.shared_tables import with_shared_tables
from tf2rank.passes.sparse_vectors import with_sparse_vectors
from tf2rank.passes.values import FieldInput

_SIMPLIFY = constants.FOLD + identities.RULES + casts.RULES + broadcasts.RULES + views.RULES
_LIFT = renames.LIFT + views.LIFT

# Each stage starts with a fresh count of what is shared.
_STAGES: tuple[Rules | Callable[[Sequence[Node], Sequence[Node]], list[Node]], ...] = (
    _SIMPLIFY + gathers.POOL + selected_cells.RULES,
    _SIMPLIFY + gathers.EXPAND + _LIFT,  # leaves nothing between a product, its bias and its scale
    _SIMPLIFY + activations.SIMPLIFY + selects.RULES + affine.RULES + regroup.RULES,
    with_sparse_vectors,
    _SIMPLIFY + split.RULES + lookups.RULES + gathers.ALONG_LABELS + scalars.RULES + affine.RULES + regroup.RULES,
    _SIMPLIFY + _LIFT + layout.RULES + lookups.LEFT_OVER,
    constants.FOLD_LARGER + _SIMPLIFY + renames.SINK + activations.FAST_FORMS + layout.LAST,
    with_shared_tables,
)


def _through_stages(roots: Sequence[Node], kept: Sequence[Node] = ()) -> list[Node]:
    current = list(roots)
    for stage in _STAGES:
        current = rewrite(current, stage, kept) if isinstance(stage, Rules) else stage(current, kept)
    return current


def optimise(program: Program, interface: Interface | None = None) -> Program:
    """A program with the same values, up to rounding, in the forms that Vespa runs fastest.

    The dimensions of a result may get other names. Its cells keep their order. The interface tells which inputs
    are whole numbers or floats, which saves some guards.
    """
    optimised = program.with_roots(optimise_nodes(program.roots(), interface.fields if interface else ()))
    return replace(optimised, results={name: _unrenamed(node) for name, node in optimised.results.items()})


def optimise_nodes(roots: Sequence[Node], fields: Sequence[Field] = ()) -> list[Node]:
    """For each root an equal node of the very same type."""
    current = with_trees(roots)  # the rules have nothing to gain in a tree, and might merge its branches
    dtypes = {field.name: field.step.dtype for field in fields}
    inputs = [node for node in postorder(current) if isinstance(node, Input) and node.name in dtypes]
    typed: dict[Node, Node] = {node: FieldInput(node, dtypes[node.name]) for node in inputs}
    current = _through_stages(substitute(current, typed))
    return substitute(current, {new: old for old, new in typed.items()})


def optimise_beside(roots: Sequence[Node], finished: Sequence[Node]) -> list[Node]:
    """Optimise more roots. They use the nodes of finished ones where they can, and leave those as they are."""
    return _through_stages(with_trees(roots), postorder(finished))


def _unrenamed(result: Node) -> Node:
    if isinstance(result, Rename) and not result.type.mapped and keeps_order(result.operands[0], result.names):
        return result.operands[0]
    return result
