"""Collects the steps of a program, and decides where one fused formula ends and the next begins."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tf2rank.machine.target import Kind, Target
from tf2rank.runtime.codegen.formulas import QUICK_OPS
from tf2rank.runtime.kernels import Formula, Loops, Term
from tf2rank.runtime.lowering.axes import Step, axes_of, in_memory_order
from tf2rank.runtime.lowering.cells import ROW, Buffer, Cells, Sizes, View, all_sizes, loaded, row_major, side_by_side
from tf2rank.runtime.lowering.products import product_order, product_step

_LONGEST_FORMULA = 48
_LONGEST_AFTER_PRODUCT = 10  # it is written out for each register of a block


def scratch(kind: Kind, sizes: Sizes) -> View:
    """New memory, row-major in the order of the sizes."""
    return View(Buffer(kind, math.prod(sizes.values()), ROW in sizes), 0, row_major(sizes))


class Schedule:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.call_steps: list[Step] = []
        self.tile_steps: list[Step] = []
        self.work_per_row = 0  # in multiply-adds of a matrix product, or what takes as long

    def add(self, step: Step, sizes: Sizes, work_per_cell: int) -> None:
        (self.tile_steps if ROW in sizes else self.call_steps).append(step)
        if ROW in sizes:
            self.work_per_row += math.prod(sizes.values()) * work_per_cell

    def apply(self, op: str, kind: Kind, operands: Sequence[Cells], detail: object = None) -> Cells:
        joint, distances = side_by_side(self.fusable(operands, all_sizes(operands), [Term(op, kind)]))
        return replace(joint, formula=(*joint.formula, Term(op, kind, distances, detail)))

    def fusable(self, operands: Sequence[Cells], sizes: Sizes, added: Sequence[Term]) -> list[Cells]:
        """The operands, with those stored that should not be part of a formula over `sizes`."""
        # What would be repeated along a dimension is computed first. This is what runs the query's part only once.
        kept = [cells if len(cells.sizes) == len(sizes) or cells.is_free else self.stored(cells) for cells in operands]
        if sum(len(cells.formula) for cells in kept) + len(added) > _LONGEST_FORMULA:
            kept = [cells if cells.is_free else self.stored(cells) for cells in kept]
        for position, cells in enumerate(kept):
            if cells.factors and not _can_follow_product([*(term for part in kept for term in part.formula), *added]):
                kept[position] = self.stored(cells)
        return kept

    def stored(self, cells: Cells) -> Cells:
        if cells.is_in_memory:
            return cells
        if cells.factors:
            sizes = product_order(cells.factors, cells.sizes)
        elif model := next((view for view in cells.views if len(view.strides) == len(cells.sizes)), None):
            sizes = in_memory_order(cells.sizes, model)
        else:
            sizes = dict(sorted(cells.sizes.items()))
        return self.copied(cells, sizes)

    def copied(self, cells: Cells, sizes: Sizes) -> Cells:
        """In new memory, row-major in the order of the sizes."""
        place = scratch(cells.kind, sizes)
        place.buffer.has_many_zeros = _is_rectified(cells.formula)
        self.store(cells, place, sizes)
        return loaded(place, sizes)

    def store(self, cells: Cells, place: View, sizes: Sizes) -> None:
        if len(cells.sizes) < len(sizes) and not cells.is_free:
            cells = self.stored(cells)
        if cells.factors:
            self.add(product_step(cells, place, self.target), {**sizes, **cells.factors.depth}, 1)
        else:
            self._add_loops(cells, place, sizes, {}, None)

    def reduce(self, cells: Cells, aggregator: str, reduced: Sizes, kind: Kind) -> Cells:
        if cells.factors:
            cells = self.stored(cells)
        kept = {name: size for name, size in sorted(cells.sizes.items()) if name not in reduced}
        place = scratch(kind, kept)
        self._add_loops(cells, place, kept, reduced, aggregator)
        return loaded(place, kept)

    def _add_loops(self, cells: Cells, place: View, kept: Sizes, reduced: Sizes, aggregator: str | None) -> None:
        views = (place, *cells.views)
        widest = max(views, key=lambda view: sum(name in view.strides for name in reduced))
        kernel = Loops(
            cells.formula,
            tuple(view.buffer.kind for view in views),
            axes_of(in_memory_order(kept, place), views),
            axes_of(in_memory_order(reduced, widest), views),
            aggregator,
        )
        work = sum(2 if term.op in QUICK_OPS else 30 for term in cells.formula)
        self.add(Step(kernel, views), {**kept, **reduced}, work)


def _can_follow_product(terms: Sequence[Term]) -> bool:
    products = sum(term.op == "product" for term in terms)
    return products == 1 and len(terms) <= _LONGEST_AFTER_PRODUCT and all(term.op in QUICK_OPS for term in terms)


def _is_rectified(formula: Formula) -> bool:
    return formula[-1].op == "relu" or (formula[-1].op == "max" and formula[-2].op == "number")
