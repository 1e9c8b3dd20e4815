"""A masked mean over a list of ids, from one bag of labels.

The encoder gives each item a code: its id, or a number outside the table if it is masked. The sum of the rows and the
count of the unmasked items then read the same field.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS, cell_of
from tf2rank.hir.memo import Memo
from tf2rank.hir.monoids import guarded
from tf2rank.hir.nodes import Apply, Count, Fold, Item, Lookup, Table, loop_names
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.sizes import linear
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Node, Number, Rename
from tf2rank.ir.walk import postorder, substitute

_MASKED = -1

_with_fill_rows: Memo[tuple[Table, str], Table] = Memo()


@dataclass(frozen=True)
class _Pool:
    """A sum of the rows for the items that pass a mask."""

    fold: Fold
    mask: Node
    lookup: Lookup
    names: dict[str, str]  # of the rows' dimensions, in the sum
    is_valid: Node  # JAX gives a row of `fill` for an id outside the table
    fill: float
    mask_is_factor: bool  # then it does not hide a fill that is NaN
    masks_negatives: bool  # and no others, so the ids are their own codes

    @property
    def code(self) -> Node:
        rows, ids = self.lookup.table.row_count, self.lookup.operands[0]
        if self.masks_negatives:
            return ids
        ids = scalars.cast(ids, getattr(ids, "dtype", "int64"), "int64")
        ids = scalars.select(scalars.is_below(ids, Number(rows)), ids, Number(rows + 2))  # zeros, but it counts
        invalid = scalars.select(self.mask, Number(rows), Number(rows + 1 if self.mask_is_factor else _MASKED))
        return scalars.select(self.is_valid, scalars.select(self.mask, ids, Number(_MASKED)), invalid)

    def total(self) -> Fold:
        table = self.lookup.table
        if not scalars.is_true(self.is_valid):
            table = _with_fill_rows().get(key := (table, repr(self.fill))) or _with_fill(table, self.fill)
            _with_fill_rows()[key] = table
        rows = build.rename(Lookup(self.code, table, self.lookup.dtype), self.names)
        return Fold(self.fold.monoid, self.fold.var, self.fold.operands[0], rows)

    def count(self, dtype: str) -> Fold:
        rows = self.lookup.table.row_count
        if self.masks_negatives:
            body: Node = Lookup(self.code, Table(rows, {}, cell_of(dtype), np.ones(rows, np.float32)), dtype)
        else:  # a table with a default lists only the codes that do not count
            keys = np.array([_MASKED] if scalars.is_true(self.is_valid) else [_MASKED, rows + 1])
            options = {"keys": keys, "values": np.full(len(keys), -1), "default": np.array(0)}
            place = scalars.apply("lookup", [self.code], ["int64"], "int64", **options)
            body = Lookup(place, Table(1, {}, cell_of(dtype), np.ones(1, np.float32)), dtype)
        return Fold(self.fold.monoid._replace(dtype=dtype), self.fold.var, self.fold.operands[0], body)


def with_one_bag(fold: Fold, roots: Sequence[Node]) -> Fold:
    """The same sum or count, if it is one of a pool. `roots` hold the pools that a count may belong to."""
    if not _is_sum_over_list(fold):
        return fold
    if pool := _pool(fold):
        return pool.total()
    tests, _, rest = _taken_apart(fold)
    if rest or not tests:
        return fold
    length = linear(fold.operands[0])
    for other in postorder(roots):
        if isinstance(other, Fold) and _is_sum_over_list(other) and linear(other.operands[0]) == length:
            pool, mask = _pool(other), substitute([scalars.all_of(*tests)], {fold.var: other.var})[0]
            if pool and linear(pool.mask) == linear(mask):
                return pool.count(fold.monoid.dtype)
    return fold


def _is_sum_over_list(fold: Fold) -> bool:
    return fold.monoid.name == "sum" and not fold.monoid.distinct and isinstance(fold.operands[0], Count)


def _taken_apart(fold: Fold) -> tuple[list[Node], bool, list[Node]]:
    """The tests that an item must pass, whether one of them is a factor, and the other factors."""
    tests, term = guarded(fold.monoid, fold.operands[1])
    waiting, rest, is_factor = [term], [], False
    while waiting:
        match factor := waiting.pop():
            case Call("*", operands):
                waiting += operands
            case Apply("cast", (test,)) if factor.dtypes == ("bool",) and test.type.is_scalar:
                tests, is_factor = [*tests, test], True
            case Number(1):
                pass
            case _:
                rest.append(factor)
    return tests, is_factor, rest


def _pool(fold: Fold) -> _Pool | None:
    tests, is_factor, rest = _taken_apart(fold)
    if len(rest) != 1 or (is_factor and guarded(fold.monoid, fold.operands[1])[0]):
        return None
    rows, names = _unrenamed(rest[0], {})
    is_valid: Node = scalars.TRUE
    fill = 0.0
    match rows:
        case Apply("select", (test, then, Number(value))) if test.type.is_scalar:
            (rows, names), is_valid, fill = _unrenamed(then, names), test, value
    mask = scalars.all_of(*tests)
    if not isinstance(rows, Lookup) or rows.table.cells is None or rows.dtype not in FLOATS:
        return None
    if (not tests and scalars.is_true(is_valid)) or not _is_of_one_id([rows.operands[0], mask, is_valid], fold):
        return None
    if is_factor and not np.isfinite(rows.table.cells).all():
        return None
    ids = rows.operands[0]
    masks_negatives = (
        isinstance(ids, Item)
        and scalars.is_true(is_valid)
        and scope_of().assuming(mask, False).proves(-1 - linear(rows.operands[0]))
    )
    return _Pool(fold, mask, rows, names, is_valid, fill, is_factor, masks_negatives)


def _unrenamed(node: Node, names: dict[str, str]) -> tuple[Node, dict[str, str]]:
    """What lies behind any renaming, and the names that its dimensions end up with."""
    while isinstance(node, Rename):
        inner = node.operands[0]
        names = {name: names.get(new := node.names.get(name, name), new) for name in inner.type.names}
        node = inner
    return node, names


def _is_of_one_id(roots: Sequence[Node], fold: Fold) -> bool:
    """Whether the encoder computes them from the list's item. A plain vocabulary is for Vespa, by label."""
    nodes = postorder(roots, skip=lambda node: isinstance(node, Item | Number))
    below = [*roots, *(each for node in nodes for each in node.operands)]
    leaves = {linear(each): each for each in below if isinstance(each, Item)}.values()
    if len(leaves) != 1 or not all(isinstance(node, Apply) and node.dtypes[0] not in FLOATS for node in nodes):
        return False
    (item,), ops = leaves, {getattr(node, "op", "") for node in nodes}
    is_own = item.operands[1] is fold.var and linear(Count(item.operands[0])) == linear(fold.operands[0])
    is_plain = all(root.type.is_scalar for root in roots) and not loop_names(item.operands[0])
    return is_own and is_plain and ("lookup" not in ops or any(op.startswith("hash") for op in ops))


def _with_fill(table: Table, fill: float) -> Table:
    """Two rows more: the fill, and the fill times 0."""
    assert table.cells is not None
    more = np.stack([np.full(table.cells.shape[1:], value, table.cells.dtype) for value in (fill, fill * 0)])
    return replace(table, row_count=table.row_count + 2, cells=np.concatenate([table.cells, more]))
