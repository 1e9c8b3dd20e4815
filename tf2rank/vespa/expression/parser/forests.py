"""A long sum of trees, as the printer writes it, read straight into tables: making a node of each part is slow."""

import re
from collections.abc import Callable

from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.trees import TESTS, Trees
from tf2rank.vespa.expression.parser.expression import parse

_FEWEST_SPLITS = 100
_NUMBER = r"-?[0-9]++(?:\.[0-9]*+)?+(?:[eE][-+]?[0-9]++)?+"
_SPLIT = re.compile(rf"if\((!\()?([A-Za-z_]\w*+(?:\(\w+\))?) ([<>]=?|==) ({_NUMBER})(?(1)\))", re.ASCII).fullmatch
_NUMBERS = re.compile(rf"(?:{_NUMBER},)*+").fullmatch
_TESTS = {test: place for place, test in enumerate(TESTS)}


def may_be_forest(text: str) -> bool:
    return text.count("if(") >= _FEWEST_SPLITS and " in [" not in text


def parse_with_forests(text: str, resolve: Callable[[str], Node]) -> Node:
    """As `parse_expression`, but gives `Trees` for a sum of trees that only compare features with numbers."""
    reader = _Reader()
    if may_be_forest(text) and all(map(reader.read_tree, text.replace("\n", " ").split(" + "))):
        features = [parse(name, resolve) for name in reader.features]
        are_numbers = all(feature.type.is_scalar and feature.side != Side.CONSTANT for feature in features)
        if are_numbers and _NUMBERS(",".join([*reader.leaves, *reader.probabilities, ""])):
            return Trees(features, reader.splits, list(map(float, reader.leaves)), reader.roots)
    return parse(text, resolve)


class _Reader:
    def __init__(self) -> None:
        self.features: dict[str, int] = {}
        self.splits: list[float] = []
        self.leaves: list[str] = []
        self.probabilities: list[str] = []
        self.roots: list[int] = []
        self._depths: list[int] = []

    def read_tree(self, text: str) -> bool:
        """False if it is anything else."""
        features, leaves, depths = self.features, self.leaves, self._depths
        opened: list[tuple[re.Match[str], list[int]]] = []  # each split, with its parent's branches so far
        branches: list[int] = []
        if text.count(",") != text.count(", "):
            return False
        for piece in text.split(", "):
            if piece[:1] == "i":
                if not (split := _SPLIT(piece)):
                    return False
                opened.append((split, branches))
                branches = []
                continue
            number = piece.rstrip(")")
            if len(branches) == 2 and number != piece and piece[0] != "-":
                self.probabilities.append(number)
            else:
                branches.append(~len(leaves))
                leaves.append(number)
            for _ in range(len(piece) - len(number)):
                if len(branches) != 2 or not opened:
                    return False
                (yes, no), (split, branches) = branches, opened.pop()
                is_negated, name, test, threshold = split.groups()
                if is_negated:
                    yes, no = no, yes
                depth = 1 + max(depths[yes] if yes >= 0 else 0, depths[no] if no >= 0 else 0)
                feature = features.setdefault(name, len(features))
                self.splits += (feature, _TESTS[test], float(threshold), yes, no, depth)
                branches.append(len(depths))
                depths.append(depth)
        self.roots += branches
        return len(branches) == 1 and not opened
