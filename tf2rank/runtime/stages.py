"""Divides a graph among the engines, in as few stages as will do."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from tf2rank.ir import nodes as ir
from tf2rank.ir.graphs import in_order
from tf2rank.runtime.blocks.recipes import FromBlocks
from tf2rank.runtime.lowering.graph import can_compile, index_sizes, is_foldable, needed_operands


class Engine(enum.IntEnum):
    """They take turns in this order."""

    EVALUATOR = 0
    BLOCKS = 1
    MACHINE_CODE = 2


class Stage(NamedTuple):
    engine: Engine
    given: list[ir.Node]  # inputs, and results of earlier stages
    results: list[ir.Node]


def divide(roots: Sequence[ir.Node]) -> list[Stage]:
    order = in_order(roots, needed_operands)
    indexes = index_sizes(roots)
    turns: dict[ir.Node, int] = {}  # for a node inside a generate: the earliest turn for that generate
    needs_evaluator: set[ir.Node] = set()
    for node, operands in order.items():
        turns[node] = max((turns[operand] for operand in operands), default=0)
        if not operands:
            continue
        if isinstance(node, FromBlocks):  # those of one stage are computed together, so none may wait for another
            turns[node] += turns[node] % len(Engine) == Engine.BLOCKS
        inner = any(operand.free and operand in needs_evaluator for operand in operands)
        if inner or not can_compile(node, operands, indexes.get(node, {})):
            needs_evaluator.add(node)
        if not node.free:
            engine = Engine.EVALUATOR if node in needs_evaluator else Engine.MACHINE_CODE
            turns[node] += ((Engine.BLOCKS if isinstance(node, FromBlocks) else engine) - turns[node]) % len(Engine)

    # From the last stage back, since a stage's results are what the later ones need.
    wanted: dict[int, dict[ir.Node, None]] = {}
    for root in roots:
        if not isinstance(root, ir.Input):
            wanted.setdefault(turns[root], {})[root] = None
    stages = []
    for turn in range(max(wanted, default=0), -1, -1):
        if turn in wanted:

            def is_given(node: ir.Node, turn: int = turn) -> bool:
                return isinstance(node, ir.Input) or (turns[node] < turn and not node.free and not is_foldable(node))

            members = in_order(wanted[turn], lambda node: () if is_given(node) else order[node])
            given = [node for node in members if is_given(node)]
            for node in given:
                if not isinstance(node, ir.Input):
                    wanted.setdefault(turns[node], {})[node] = None
            stages.append(Stage(Engine(turn % len(Engine)), given, list(wanted[turn])))
    return stages[::-1]
