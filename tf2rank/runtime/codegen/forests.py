"""Code for `Forest`: one for all forests, which reads the trees from tables and never branches on a test."""

from tf2rank.machine.builder import Function, Value, Variable
from tf2rank.machine.target import Kind, Target
from tf2rank.runtime.codegen.cursor import Cursor
from tf2rank.runtime.kernels import SWEEP_TEST, TREES_AT_ONCE, Forest

_HIGH, _FEATURE, _MEMBERS, _CHILDREN = 8, 16, 20, 24  # offsets in a TREE_NODE
_SWEEP_KINDS: tuple[Kind, ...] = ("float", "i32", "i64", "double")
_VECTORS_AT_ONCE = (6, 1)  # in a sweep: a whole tile if it can, so that each test is read once


def write_forest(code: Function, kernel: Forest, target: Target) -> None:
    start = Cursor.at_start(code, ("double", "double", "i8", "i8", "i64", *_SWEEP_KINDS * kernel.sweeps))
    sums, features, nodes, members, index = start.pointers[:5]
    feature_count, group_count = index.word(0), index.word(1)
    with code.loop(start.rows) as row:
        sums.moved(row, "double").store(code.number(0, "double"))

    swept = Variable(code.number(0))
    for vectors in _VECTORS_AT_ONCE if kernel.sweeps else ():
        _sweep_blocks(start, swept, vectors, target.lanes("float"))

    # A group of trees stays in cache for all rows. Its entry in the index is its depth and then its roots.
    with code.loop(group_count) as group_number, code.loop(start.rows, swept.get()) as row:
        group = index.moved(group_number * (1 + TREES_AT_ONCE) + 2, "i64")
        row_features = features.moved(row * feature_count, "double")
        walkers = [Variable(group.word(1 + tree)) for tree in range(TREES_AT_ONCE)]
        with code.loop(group.word(0)):
            for walker in walkers:
                walker.set(_child(nodes.moved(walker.get()), row_features, members if kernel.has_sets else None))
        place = sums.moved(row, "double")
        total = place.load("double")
        for walker in walkers:
            total = total + nodes.moved(walker.get()).load("double")
        place.store(total)


def _sweep_blocks(start: Cursor, swept: Variable, vectors: int, lanes: int) -> None:
    """Takes blocks of rows for as long as they are whole, and floats hold their features exactly."""
    code, size = start.code, vectors * lanes
    sums, features, _, _, index, floats, tests, ends, leaves = start.pointers
    with code.when(swept.get() + size <= start.rows), code.repeat() as again:
        first, feature_count = swept.get(), index.word(0)
        are_exact = Variable(code.number(1, "i1"))
        with code.loop(size) as row, code.loop(feature_count) as feature:
            double = features.moved((first + row) * feature_count + feature, "double").load("double")
            floats.moved(feature * size + row, "float").store(rounded := double.to("float"))
            are_exact.set(are_exact.get() & code.emit(f"fcmp ueq {rounded.to('double')}, {double.name}", "i1"))
        with code.when(are_exact.get()):
            next_test = Variable(code.number(0))
            with code.loop(index.word(1) * TREES_AT_ONCE) as tree:
                holders = [Variable(tree.to("i32").spread(lanes)) for _ in range(vectors)]
                with code.loop(ends.word(tree), next_test.get()) as test:
                    _sweep_test(tests.moved(test * len(SWEEP_TEST), "i32"), floats, holders, lanes)
                next_test.set(ends.word(tree))
                for vector, holder in enumerate(holders):
                    place = sums.moved(first + vector * lanes, "double")
                    place.store(place.load("double", lanes) + leaves.moved(holder.get(), "double").load("double"))
            swept.set(first + size)
            again.set(first + 2 * size <= start.rows)


def _sweep_test(test: Value, floats: Value, holders: list[Variable], lanes: int) -> None:
    feature, sign, threshold, held, passed = (test.moved(word, "i32").load("i32") for word in range(len(SWEEP_TEST)))
    column = floats.moved(feature.to("i64") * (len(holders) * lanes), "float")
    for vector, holder in enumerate(holders):
        values = column.moved(vector * lanes, "float").load("i32", lanes).binary("xor", sign).bits_as("float")
        passes = holder.get().equals(held) & (values >= threshold.bits_as("float"))
        holder.set(passes.choose(passed, holder.get()))


def _child(node: Value, features: Value, members: Value | None) -> Value:
    feature = features.moved(node.moved(_FEATURE).load("i32").to("i64")).load("double")
    low = node.load("double")
    passes = (feature >= low) & (feature <= node.moved(_HIGH).load("double"))
    if members is not None:
        table = node.moved(_MEMBERS).load("i32").to("i64")
        has_set = table.differs(0)
        distance = (passes & has_set).choose(feature - low, 0).to("i64")
        is_member = members.moved(table + distance).load("i8").differs(0) & (low + distance.to("double")).equals(
            feature
        )
        passes = passes & (is_member | ~has_set)
    return node.moved(_CHILDREN).moved(passes.to("i64"), "i32").load("i32").to("i64")
