"""Code for `Forest`: one walker for all forests, which reads the trees from a table and never branches on a test."""

from tf2rank.machine.builder import Function, Value, Variable
from tf2rank.runtime.codegen.cursor import Cursor
from tf2rank.runtime.kernels import TREES_AT_ONCE, Forest

_HIGH, _FEATURE, _MEMBERS, _CHILDREN = 8, 16, 20, 24  # offsets in a TREE_NODE


def write_forest(code: Function, kernel: Forest) -> None:
    start = Cursor.at_start(code, ("double", "double", "i8", "i8", "i64"))
    sums, features, nodes, members, index = start.pointers
    feature_count, group_count = index.word(0), index.word(1)
    with code.loop(start.rows) as row:
        sums.moved(row, "double").store(code.number(0, "double"))

    # A group of trees stays in cache for all rows. Its entry in the index is its depth and then its roots.
    with code.loop(group_count) as group_number, code.loop(start.rows) as row:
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
