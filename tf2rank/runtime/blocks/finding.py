"""Follows mapped inputs through a graph, to the sums and slices in which they become dense."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from tf2rank.evaluator import fold
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import TensorType, tensor_type
from tf2rank.ir.walk import inputs_of, postorder, replaced, substitute
from tf2rank.runtime.blocks.numbering import NO_LABEL, Numbering
from tf2rank.runtime.blocks.recipes import Column, Distinct, FromBlocks, LabelPlace, Position, Recipe, Source, Space

_BLOCK = "@"  # the dimension along a table's blocks. It sorts first.
_ONE = "~"  # a dimension of size 1 in every formula, which keeps a block of one float from becoming a double
_ALWAYS = ir.Number(1)


@dataclass(frozen=True)
class _Blocks:
    """A mapped tensor, as a formula for each block of a space."""

    space: Space
    labels: Mapping[str, Column]
    cells: ir.Node
    present: ir.Node = _ALWAYS  # 0 for a block of the space that the tensor lacks
    is_unsummed: bool = False  # blocks with the same labels have yet to be added up
    assumptions: tuple[Distinct, ...] = ()
    is_linear: bool = True

    def assuming_distinct(self, dimensions: Sequence[str]) -> _Blocks:
        if not self.is_unsummed and len(dimensions) == len(self.labels):
            return replace(self, is_linear=False)
        assumption = Distinct(self.space, tuple(self.labels[name] for name in dimensions))
        return replace(self, is_unsummed=False, is_linear=False, assumptions=_union(self.assumptions, (assumption,)))

    def summed(self) -> _Blocks:
        """For all but linear operations."""
        return self.assuming_distinct(list(self.labels))


def with_blocks(roots: Sequence[ir.Node], single_labels: Collection[str] = ()) -> list[ir.Node]:
    """The same values, with `FromBlocks` in the place of what it can compute.

    The inputs named in `single_labels` hold a 1 under one label, or nothing. Sums over them become dense formulas.
    """
    finder = _Finder(single_labels)
    replacements: dict[ir.Node, ir.Node] = {}
    slices: dict[ir.Node, dict[ir.Node, str]] = {}
    for node in postorder(roots):
        if node.free or node.side == ir.Side.CONSTANT:
            continue
        if node.type.mapped:
            finder.follow(node)
        elif node.operands and (source := node.operands[0]) in finder.found:
            if isinstance(node, ir.Reduce) and (total := finder.total(node)):
                replacements[node] = total
            elif isinstance(node, ir.Slice) and isinstance(label := _only_position(node), str):
                slices.setdefault(source, {})[node] = label
    for source, labels in slices.items():
        replacements |= finder.slices(source, labels)
    return replaced(roots, replacements.get) if replacements else list(roots)


def _only_position(node: ir.Slice) -> ir.Node | str | None:
    return next(iter(node.address.values())) if len(node.address) == 1 else None


def _union(first: tuple[Distinct, ...], second: tuple[Distinct, ...]) -> tuple[Distinct, ...]:
    return tuple(dict.fromkeys(first + second))


def _both(first: ir.Node, second: ir.Node) -> ir.Node:
    return second if first in (_ALWAYS, second) else first if second is _ALWAYS else ir.Call("&&", first, second)


def _block_type(of: TensorType) -> TensorType:
    return tensor_type(of.cell, {**of.indexed, _ONE: 1})


class _Finder:
    def __init__(self, single_labels: Collection[str]) -> None:
        self._single_labels = single_labels
        self._places: dict[str, dict[Numbering, LabelPlace]] = {}
        self.found: dict[ir.Node, _Blocks] = {}
        self._inputs: dict[Source, ir.Input] = {}
        self._sources: dict[ir.Node, Source] = {}
        self._numberings: dict[tuple[str, ...], Numbering] = {}

    def follow(self, node: ir.Node) -> None:
        if blocks := self._blocks_of(node):
            self.found[node] = blocks

    def total(self, node: ir.Reduce) -> ir.Node | None:
        (source,) = node.operands
        blocks = self.found[source]
        if node.aggregator == "sum":
            summed = self._reduced(node, blocks)
            if summed is None:
                return None
            return self._of_single_labels(summed, node) or self._from_blocks(summed, source, node, "sum")
        # The others depend on which blocks there are, and on their order.
        are_an_inputs = blocks.present is _ALWAYS and len(blocks.space.inputs) == 1
        if are_an_inputs and node.aggregator in ("max", "min", "prod") and node.dimensions == source.type.mapped:
            return self._from_blocks(blocks.summed(), source, node, node.aggregator)
        return None

    def _of_single_labels(self, blocks: _Blocks, total: ir.Node) -> ir.Node | None:
        """A row has one block or none, so the sum is that block's formula."""
        fields: dict[ir.Node, ir.Input] = {node: node for node in blocks.space.inputs if isinstance(node, ir.Input)}
        if blocks.space.equal or not all(field.name in self._single_labels for field in fields.values()):
            return None
        given: dict[ir.Node, ir.Node] = {}
        for node in postorder([blocks.cells, blocks.present]):
            if isinstance(source := self._sources.get(node), Position):
                given[node] = self._place(fields[source.column.input], source.numbering)
            elif source is not None:
                given[node] = build.filled(1, node.type.indexed, node.type.cell) if source.type.mapped else source
        cells, present = substitute([blocks.cells, blocks.present], given)
        # Every test in `present` fails without a label, so a lone field that it tests needs no other.
        looked_up = {place.field for place in postorder([present]) if isinstance(place, LabelPlace)}
        for field in fields.values():
            if field.name not in looked_up or len(fields) > 1:
                numbering = next(iter(self._places.get(field.name, ())), None) or self._numbering(())
                present = _both(present, self._place(field, numbering) > NO_LABEL)
        value = build.cast(ir.Slice(cells, {_ONE: ir.Number(0)}), total.type.cell)
        zeros = build.filled(0, value.type.indexed, value.type.cell)
        return ir.If(present, value, zeros) if value.type == total.type == zeros.type else None

    def _place(self, field: ir.Input, numbering: Numbering) -> LabelPlace:
        places = self._places.setdefault(field.name, {})
        if numbering not in places:
            places[numbering] = LabelPlace(f"{field.name} {len(places)}", field, numbering)
        return places[numbering]

    def slices(self, source: ir.Node, labels: Mapping[ir.Node, str]) -> dict[ir.Node, ir.Node]:
        """All slices of one tensor are filled at once."""
        blocks, (dimension,) = self.found[source].summed(), source.type.mapped
        wanted = list(dict.fromkeys(labels.values()))
        places = Position(blocks.labels[dimension], self._numbering(wanted))
        parts: list[ir.Node] = [ir.Slice(source, {dimension: label}) for label in wanted]
        cell = source.type.decayed().cell
        stacked = [build.broadcast(part, {_BLOCK: 1}, cell) if part.type.names else part for part in parts]
        whole = self._from_blocks(blocks, source, build.concat(stacked, _BLOCK, cell), places)
        numbers = places.numbering.of_label
        return {
            node: build.cast(ir.Slice(whole, {_BLOCK: ir.Number(numbers[label])}), node.type.cell)
            for node, label in labels.items()
        }

    def _from_blocks(
        self, blocks: _Blocks, source: ir.Node, definition: ir.Node, into_rows: Position | str
    ) -> FromBlocks:
        formula = blocks.cells
        if blocks.present is not _ALWAYS:
            formula = ir.If(blocks.present, formula, build.filled(0, formula.type.indexed, formula.type.cell))
        sources: dict[ir.Node, Source] = {node: self._sources[node] for node in inputs_of([formula]).values()}
        reads = _reads(source)
        recipe = Recipe(
            blocks.space, formula, sources, into_rows, blocks.assumptions, blocks.is_linear, definition, reads
        )
        return FromBlocks(definition.type, reads, recipe)

    def _input(self, source: Source, source_type: TensorType) -> ir.Node:
        if source not in self._inputs:
            self._inputs[source] = ir.Input(str(len(self._inputs)), source_type)
            self._sources[self._inputs[source]] = source
        return self._inputs[source]

    def _numbering(self, labels: Sequence[str]) -> Numbering:
        """Tables with one vocabulary share it, and so a label is looked up once for all of them."""
        key = tuple(labels)
        if key not in self._numberings:
            self._numberings[key] = Numbering(key)
        return self._numberings[key]

    def _blocks_of(self, node: ir.Node) -> _Blocks | None:
        if isinstance(node, ir.Input):
            labels = {name: Column(node, name) for name in node.type.mapped}
            return _Blocks(Space((node,)), labels, self._input(node, _block_type(node.type)))
        if isinstance(node, ir.Call | ir.Map) and len(node.operands) == 2:
            return self._joined(node)
        blocks = self.found.get(node.operands[0])
        if blocks is None:
            return None
        match node:
            case ir.Call() | ir.Map() | ir.Member() | ir.Cast():
                is_linear = isinstance(node, ir.Cast) and node.type.cell == "double"
                return replace(blocks if is_linear else blocks.summed(), cells=node.with_operands([blocks.cells]))
            case ir.MapSubspaces((source,), body) if not source.type.indexed:
                number = ir.Slice(blocks.cells, {_ONE: ir.Number(0)})
                parameters = [part for part in postorder([body]) if isinstance(part, ir.Parameter)]
                (cells,) = substitute([body], dict.fromkeys(parameters, number))
                return replace(blocks.summed(), cells=cells * build.filled(1, {_ONE: 1}, node.type.cell))
            case ir.Rename(_, names):
                labels = {names.get(name, name): column for name, column in blocks.labels.items()}
                return replace(blocks, labels=labels, cells=build.rename(blocks.cells, names))
            case ir.Reduce():
                return self._reduced(node, blocks)
            case ir.Merge([_, second]) if second in self.found:
                return _merged(node, blocks.summed(), self.found[second].summed())
        return None

    def _reduced(self, node: ir.Reduce, blocks: _Blocks) -> _Blocks | None:
        labels = {name: column for name, column in blocks.labels.items() if name not in node.dimensions}
        joins_blocks = len(labels) < len(blocks.labels)
        if node.aggregator != "sum":
            if joins_blocks:
                return None
            blocks = blocks.summed()
        indexed = [name for name in node.dimensions if name not in blocks.labels]
        cells = build.reduce(blocks.cells, node.aggregator, indexed)
        cells = build.cast(cells, cells.type.decayed().cell)
        return replace(blocks, labels=labels, cells=cells, is_unsummed=blocks.is_unsummed or joins_blocks)

    def _joined(self, node: ir.Node) -> _Blocks | None:
        is_linear = isinstance(node, ir.Call) and node.function == "*"
        sides = [self.found.get(operand) for operand in node.operands]
        left, right = (side if is_linear or side is None else side.summed() for side in sides)
        if left and right:
            paired = _paired(left, right) or _paired(right, left)
            return paired and replace(paired, cells=node.with_operands([left.cells, right.cells]))
        blocks, other = left or right, node.operands[1 if left else 0]
        if blocks is None:
            return None
        if not other.type.mapped:
            cells = other if other.side == ir.Side.CONSTANT else self._input(other, other.type)
        elif other.side == ir.Side.CONSTANT and len(other.type.mapped) == 1 and other.type.mapped[0] in blocks.labels:
            table = fold(other)
            if not isinstance(table, ir.Constant) or not len(table.tensor.cells):
                return None
            position = Position(blocks.labels[other.type.mapped[0]], self._numbering(table.tensor.labels[0]))
            number = self._input(position, tensor_type("double", {}))
            cells = ir.Slice(_as_dense(table.tensor), {_BLOCK: number})
            blocks = replace(blocks, present=_both(blocks.present, number >= 0))
        else:
            return None
        return replace(blocks, cells=node.with_operands([blocks.cells, cells] if left else [cells, blocks.cells]))


def _reads(source: ir.Node) -> tuple[ir.Node, ...]:
    """The mapped inputs and the dense values that a mapped tensor is made from."""
    mapped = postorder([source], skip=lambda node: not node.type.mapped or node.side == ir.Side.CONSTANT)
    dense = (operand for node in mapped for operand in node.operands if not operand.type.mapped)
    inputs = (node for node in mapped if isinstance(node, ir.Input))
    return tuple(dict.fromkeys(node for node in (*inputs, *dense) if node.side != ir.Side.CONSTANT))


def _as_dense(table: Tensor) -> ir.Node:
    sizes = {_BLOCK: len(table.cells), **_block_type(table.type).indexed}
    return ir.Constant(Tensor(tensor_type(table.type.cell, sizes), table.cells[..., None]))


def _paired(first: _Blocks, second: _Blocks) -> _Blocks | None:
    """The blocks of a join, if the two have no input in common or the space of the second includes the first's."""
    shared = [name for name in first.labels if name in second.labels]
    if set(first.space.inputs).isdisjoint(second.space.inputs):
        equal = tuple((first.labels[name], second.labels[name]) for name in shared)
        space = Space(first.space.inputs + second.space.inputs, first.space.equal + second.space.equal + equal)
    else:
        space = second.space
        is_within = set(first.space.inputs) <= set(space.inputs) and set(first.space.equal) <= set(space.equal)
        if not is_within or any(first.labels[name] != second.labels[name] for name in shared):
            return None
        if first.space == space and len(shared) < len(first.labels) and len(shared) == len(second.labels):
            return None  # the other way round assumes no more
        first = first.assuming_distinct(shared)
    return _Blocks(
        space,
        {**first.labels, **second.labels},
        first.cells,
        _both(first.present, second.present),
        first.is_unsummed or second.is_unsummed,
        _union(first.assumptions, second.assumptions),
        first.is_linear and second.is_linear,
    )


def _merged(node: ir.Merge, first: _Blocks, second: _Blocks) -> _Blocks | None:
    if first.space != second.space or first.labels != second.labels:
        return None
    left, right = (build.cast(blocks.cells, node.type.cell) for blocks in (first, second))
    cells = ir.If(first.present, ir.If(second.present, ir.Map([left, right], node.body), left), right)
    always = _ALWAYS in (first.present, second.present)
    present = _ALWAYS if always else ir.Call("||", first.present, second.present)
    return replace(first, cells=cells, present=present, assumptions=_union(first.assumptions, second.assumptions))
