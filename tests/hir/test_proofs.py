from tf2rank.encoding import steps
from tf2rank.hir import scalars
from tf2rank.hir.axes import Filter, Loop, sequence_of
from tf2rank.hir.folds import length
from tf2rank.hir.memo import one_import
from tf2rank.hir.nodes import ROW, Count, Feature, Item, Var
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.sizes import linear
from tf2rank.ir.nodes import Side


def test_a_position_in_nested_loops_is_below_the_product_of_their_counts():
    with one_import():
        features = (steps.make("feature", name=name, dtype="int64", width=1, is_list=True) for name in "ab")
        rows, columns = (Count(Feature(step, {}, Side.DOCUMENT, [ROW])) for step in features)
        row, column = Var(), Var()
        scope = scope_of().within(row, rows).within(column, columns)
        position, total = linear(row) * linear(columns) + linear(column), linear(rows) * linear(columns)
        assert scope.proves_below(position, total)
        assert not scope.proves_below(position + 1, total)


def test_a_kept_position_says_nothing_of_a_list_that_may_be_empty():
    with one_import():
        ids = Feature(steps.make("feature", name="ids", dtype="int64", width=1, is_list=True), {}, Side.DOCUMENT, [ROW])
        var, count = Var(), Count(ids)
        kept = sequence_of((Loop(var, count), Filter(scalars.integer("greater", Item(ids, var), 0))), var, "int64")
        has_any, first = scalars.integer("greater", length(kept), 0), Item(kept, scalars.ZERO)
        assert scope_of().knowing(linear(count) - 1).proves_below(linear(first), linear(count))
        first_or_zero = scalars.select(has_any, first, scalars.ZERO, "int64")
        assert not scope_of().proves_below(linear(first_or_zero), linear(count))
