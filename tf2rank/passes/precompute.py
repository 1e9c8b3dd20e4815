"""Moves work that depends on the document alone out of ranking, into fields that are filled when it is fed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Field, Form, Interface
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Input, Node, Side, originating_in
from tf2rank.ir.program import Program
from tf2rank.ir.walk import postorder, substitute
from tf2rank.passes.cost import operations
from tf2rank.passes.retrieval import document_vector
from tf2rank.passes.sizes import Sizes

# A stored cell costs memory in every document, and about as much time to read as a few operations take.
_OPERATIONS_PER_STORED_CELL = 4
_LEAST_OPERATIONS = 32
_MAX_FIELDS = 16


def precompute(program: Program, interface: Interface, bound: Collection[str] = ()) -> tuple[Program, Interface]:
    """Store the largest document-only parts of an optimised program.

    The checks stay as they are. They run in Python, where the fields that Vespa no longer reads are still at hand.
    So does all that reads a `bound` field, whose value only Vespa knows.
    """
    ranking = replace(program, checks={}, precomputed={})
    roots = ranking.roots()
    parts = _worth_storing(
        roots, None if program.score is None else document_vector(roots[-1]), bound, interface.fields
    )
    names = _free_names(interface)
    stored: dict[Node, Node] = {}
    fields = []
    for part in parts:
        name = next(names)
        dtype = "float64" if part.type.cell == "double" else "float32"
        step = steps.make("precomputed", name=name, dtype=dtype, width=part.type.block_size)
        fields.append(Field(name, step, Form.DENSE, part.type, Side.DOCUMENT))
        with originating_in(part.origin):
            stored[part] = Input(name, part.type, Side.DOCUMENT)

    nodes = [*parts, *substitute(roots, stored)]
    precomputed = program.precomputed | {field.name: node for field, node in zip(fields, nodes, strict=False)}
    moved = replace(ranking.with_roots(nodes[len(parts) :]), checks=program.checks, precomputed=precomputed)
    return moved, replace(interface, fields=(*interface.fields, *fields))


def without_precomputing(program: Program, node: Node) -> Node:
    """The node as a function of the fields that the stored ones were computed from."""
    inputs = [inner for inner in postorder([node]) if isinstance(inner, Input)] if program.precomputed else []
    stored: dict[Node, Node] = {
        read: program.precomputed[read.name] for read in inputs if read.name in program.precomputed
    }
    return substitute([node], stored)[0] if stored else node


def _worth_storing(
    roots: Sequence[Node], searchable: Node | None, bound: Collection[str], fields: Sequence[Field]
) -> list[Node]:
    """The `searchable` vector is stored however little work it takes, since only a field can be indexed."""
    order = postorder(roots)
    saved: dict[Node, int] = {}
    live: set[Node] = {node for node in order if isinstance(node, Input) and node.name in bound}
    for node, own in operations(order, Sizes(order, fields)).items():
        if not live.isdisjoint(node.operands):
            live.add(node)
        beneath = sum(saved[operand] for operand in dict.fromkeys(node.operands))
        if isinstance(node, Forest):  # its features count once for each tree that may test them
            beneath = sum(saved[feature] * min(count, len(node.trees.roots)) for feature, count in node.uses())
        saved[node] = min(sum(own) + beneath, 1 << 62) if node.side == Side.DOCUMENT and node not in live else 0

    parts = []
    ranked = set(roots)
    for node in reversed(order):
        if node not in ranked:
            continue
        is_storable = not node.free and not node.type.mapped and node.type.cell in ("float", "double")
        least = 1 if node is searchable else max(_LEAST_OPERATIONS, node.type.block_size * _OPERATIONS_PER_STORED_CELL)
        if is_storable and saved[node] >= least:
            parts.append(node)
        else:
            ranked.update(node.operands)
    return sorted(parts, key=lambda part: -saved[part])[:_MAX_FIELDS]


def _free_names(interface: Interface) -> Iterator[str]:
    taken = {field.name.lower() for field in interface.fields} | {feature.name for feature in interface.features}
    names = ("precomputed" if number == 1 else f"precomputed_{number}" for number in count(1))
    return (name for name in names if name not in taken)
