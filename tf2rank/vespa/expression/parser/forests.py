"""A long sum of trees, as the printer writes it, read straight into tables: making a node of each part is slow."""

import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from tf2rank.ir.forests import COMPARING, SPLIT, Forest, Trees
from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.tensor import Array
from tf2rank.vespa.expression.parser.expression import parse

_FEWEST_SPLITS = 100
_NUMBER = r"[-+.0-9eE]++"  # as far as its bounds go; `_numbers` checks the rest
_NUMERAL = rb"-?[0-9]++(?:\.[0-9]*+)?+(?:[eE][-+]?[0-9]++)?+"
_AT_SPLITS = re.compile(rf"if\((!\()?([A-Za-z_]\w*+(?:\(\w+\))?) ([<>]=?|==) ({_NUMBER})(?(1)\)), ", re.ASCII).split
_IS_SKELETON = re.compile(rf"(?:\(*+{_NUMBER}\)*+(?:, | \+ |\Z))++".encode()).fullmatch
_AS_LIST = bytes.maketrans(b"();", b"  ,")
_OPEN, _CLOSE, _COMMA, _PLUS = b"(),;"
_TESTS = {test: place for place, test in enumerate(COMPARING)}


def may_be_forest(text: str) -> bool:
    return text.count("if(") >= _FEWEST_SPLITS and " in [" not in text


def parse_with_forests(text: str, resolve: Callable[[str], Node]) -> Node:
    """As `parse_expression`, but gives a `Forest` for a sum of trees that only compare features with numbers."""
    if may_be_forest(text) and text.isascii():
        parts = _AT_SPLITS(text.replace("\n", " "))
        between, negated, names, tests, thresholds = (parts[place::5] for place in range(5))
        skeleton, limits = "(".join(between).encode(), _numbers(",".join(thresholds).encode())
        if limits and skeleton.count(b"(") == len(names) and (shape := _shape(skeleton)):
            numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
            features = [parse(name, resolve) for name in numbers]
            if all(feature.type.is_scalar and feature.side != Side.CONSTANT for feature in features):
                splits = np.empty(len(names), SPLIT)
                splits["feature"], splits["test"] = list(map(numbers.get, names)), list(map(_TESTS.get, tests))
                splits["is_negated"], splits["threshold"] = list(map(bool, negated)), limits
                splits["then"], splits["otherwise"] = shape.branches
                splits["probability"], splits["depth"] = shape.probabilities, shape.depths
                return Forest(features, Trees(splits.take(shape.order), shape.leaves, shape.roots))
    return parse(text, resolve)


def _numbers(text: bytes) -> list[float] | None:
    """JSON's numbers are among Vespa's, and are read several times as fast as by `float`."""
    try:
        return msgspec.json.decode(b"[%s]" % text, type=list[float])
    except msgspec.DecodeError:
        numerals = text.replace(b" ", b"").split(b",")
        return list(map(float, numerals)) if all(map(re.compile(_NUMERAL).fullmatch, numerals)) else None


class _Shape(NamedTuple):
    """Splits are listed as in the text, and referred to by their places in `order`."""

    order: Array  # of the splits, each after its branches
    branches: Array  # (2, splits)
    probabilities: Array
    depths: Array
    leaves: Array
    roots: Array


def _shape(skeleton: bytes) -> _Shape | None:
    """Of the text with a bare bracket in place of each split's test, such as `((1, 2), 3, 0.5) + (4, 5)`."""
    if not _IS_SKELETON(skeleton) or skeleton.endswith(b" "):
        return None
    skeleton = b";" + skeleton.replace(b" + ", b";").replace(b", ", b",")
    codes = np.frombuffer(skeleton, np.uint8)
    places = np.flatnonzero((codes == _OPEN) | (codes == _CLOSE) | (codes == _COMMA) | (codes == _PLUS))
    marks = codes[places]
    levels = np.cumsum((marks == _OPEN).astype(np.intp) - (marks == _CLOSE))
    if levels[-1] or levels.min() < 0 or levels[marks == _PLUS].any() or not levels[marks == _COMMA].all():
        return None

    # An item, which is a split or a number, follows each mark but a closing one.
    starts = marks != _CLOSE
    is_split, is_first, item_levels = codes[places[starts] + 1] == _OPEN, marks[starts] == _OPEN, levels[starts]
    if not (found := _numbers(skeleton[1:].translate(_AS_LIST))):
        return None
    values = np.zeros(len(is_split))
    values[~is_split] = found

    # Sorted by level, the roots come first, and then the branches of one split after another, also by level.
    items = np.argsort(item_levels, kind="stable")
    splits = np.argsort(item_levels[is_split], kind="stable")
    firsts = np.flatnonzero(is_first[items])
    counts = np.diff(firsts, append=len(items))
    if counts.min() < 2 or counts.max() > 3:
        return None
    probabilities = items[firsts[counts == 3] + 2]
    if is_split[probabilities].any() or np.signbit(values[probabilities]).any():
        return None

    is_leaf = ~is_split
    is_leaf[probabilities] = False
    ranks = np.empty(len(splits), np.intp)
    ranks[splits] = np.argsort(levels[marks == _CLOSE], kind="stable")  # a split ends after its branches do
    numbers = -np.cumsum(is_leaf)
    numbers[is_split] = ranks
    branches = np.empty((2, len(splits)), np.intp)
    branches[:, splits] = numbers[items[[firsts, firsts + 1]]]

    depths = np.zeros(len(splits) + 1, np.intp)  # by rank; the last stands for every leaf
    for same_level in np.split(splits, np.flatnonzero(np.diff(item_levels[is_split][splits])) + 1)[::-1]:
        depths[ranks[same_level]] = 1 + depths[np.maximum(branches[:, same_level], -1)].max(axis=0)
    hints = np.full(len(splits), np.nan)
    hints[splits[counts == 3]] = values[probabilities]
    return _Shape(np.argsort(ranks), branches, hints, depths[ranks], values[is_leaf], numbers[items[: firsts[0]]])
