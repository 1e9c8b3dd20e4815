"""Follows mapped inputs through a graph, to the sums and slices in which they become dense."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from tf2rank.evaluator import fold
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.intervals import Intervals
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
        elif isinstance(node, ir.Reduce):
            if total := finder.total(node):
                replacements[node] = total
        elif isinstance(node, ir.Slice):
            source, label = node.operands[0], _only_position(node)
            if source in finder.found and isinstance(label, str):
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
        self._unrounded: dict[ir.Node, _Blocks] = {}  # fit only to be summed
        self._inputs: dict[Source, ir.Input] = {}
        self._sources: dict[ir.Node, Source] = {}
        self._numberings: dict[tuple[str, ...], Numbering] = {}

    def follow(self, node: ir.Node) -> None:
        if blocks := self._blocks_of(node, self.found):
            self.found[node] = blocks
        if blocks := self._without_rounding(node):
            self._unrounded[node] = blocks

    def _without_rounding(self, node: ir.Node) -> _Blocks | None:
        """To round a sum, its blocks must be added up first. If it only goes into a larger sum, that can be spared:
        the rounding changes the total no more than the order of its terms does."""
        known = ChainMap(self._unrounded, self.found)
        match node:
            case ir.Cast([source]) if node.type.cell in ("float", "double"):
                blocks = known.get(source)
                is_rounded = source in self._unrounded or (source.type.cell, node.type.cell) == ("double", "float")
                return blocks if blocks and blocks.is_unsummed and is_rounded else None
            case ir.Call("*") | ir.Reduce(_, "sum") | ir.Rename() if any(x in self._unrounded for x in node.operands):
                blocks = self._blocks_of(node, known)
                return blocks if blocks and blocks.is_unsummed else None
        return None

    def total(self, node: ir.Reduce) -> ir.Node | None:
        (source,) = node.operands
        blocks = self.found.get(source)
        if node.aggregator == "sum":
            summed = blocks and self._reduced(node, blocks)
            if summed and (dense := self._of_single_labels(summed, node)):
                return dense
            if terms := self._unrounded.get(source) or (None if blocks else self._inner_terms(source)):
                summed = self._reduced(node, terms)
            return self._from_blocks(summed, source, node, "sum") if summed else None
        # The others depend on which blocks there are, and on their order.
        if blocks is None or blocks.present is not _ALWAYS or len(blocks.space.inputs) > 1:
            return None
        if node.aggregator in ("max", "min", "prod") and node.dimensions == source.type.mapped:
            return self._from_blocks(blocks.summed(), source, node, node.aggregator)
        return None

    def _inner_terms(self, sums: ir.Node) -> _Blocks | None:
        """The terms of a loop over one list inside a loop over another. Zeros stand for the empty inner sums."""
        while isinstance(sums, ir.Cast) and sums.type.cell in ("float", "double"):
            sums = sums.operands[0]
        match sums:
            case ir.Merge([inner, filler], ir.Parameter(0)) if Intervals().of(filler).value == 0:
                blocks = self._unrounded.get(inner) or self.found.get(inner)
                return blocks if blocks and blocks.is_unsummed else None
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

    def _blocks_of(self, node: ir.Node, known: Mapping[ir.Node, _Blocks]) -> _Blocks | None:
        if isinstance(node, ir.Input):
            labels = {name: Column(node, name) for name in node.type.mapped}
            return _Blocks(Space((node,)), labels, self._input(node, _block_type(node.type)))
        if isinstance(node, ir.Call | ir.Map) and len(node.operands) == 2:
            return self._joined(node, known)
        blocks = known.get(node.operands[0])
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
            case ir.Merge([_, second]) if second in known:
                return _merged(node, blocks.summed(), known[second].summed())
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

    def _joined(self, node: ir.Node, known: Mapping[ir.Node, _Blocks]) -> _Blocks | None:
        is_linear = isinstance(node, ir.Call) and node.function == "*"
        sides = [known.get(operand) for operand in node.operands]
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
        pairs = [{first.labels[name], second.labels[name]} for name in shared]
        if not is_within or not all(len(pair) == 1 or pair in map(set, space.equal) for pair in pairs):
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
