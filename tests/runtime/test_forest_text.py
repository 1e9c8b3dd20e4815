"""A forest that is read straight into tables scores as the general parser's does."""

import math
import random

import numpy as np
import pytest

from tests.runtime.support import given
from tf2rank.errors import ExpressionError
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.forests import Forest
from tf2rank.runtime import CompiledPlan
from tf2rank.vespa.expression.parser import parse_expression
from tf2rank.vespa.expression.parser.forests import parse_with_forests

INPUTS = {"x": given("x"), "attribute(y)": given("y"), "vector": given("vector", d0=2)}
NUMBERS = ["-2", "0", "-0.0", "0.5", "1e-7", "1.5e+30", "1e999", "-1e999", "3."]
VALUES = [*map(float, NUMBERS), math.nan, 0.25]


def resolve(name):
    if name not in INPUTS:
        raise ExpressionError(f"{name} is unknown")
    return INPUTS[name]


def tree(generator, depth, tests):
    if depth == 0 or generator.random() < 0.1:
        return repr(generator.uniform(-1, 1))
    test = f"{generator.choice(['x', 'attribute(y)'])} {generator.choice(tests)} {generator.choice(NUMBERS)}"
    branches = ", ".join(tree(generator, depth - 1, tests) for _ in range(2))
    return f"if({generator.choice([test, f'!({test})'])}, {branches}{generator.choice(['', ', 0.25'])})"


def forest(tests=("<", "<=", ">", ">=", "==")):
    generator = random.Random(0)
    return " +\n".join(["0.5", *(tree(generator, 3, tests) for _ in range(28))])


def scores(node, dtype=float):
    rows = {name: np.random.default_rng(ord(name)).choice(VALUES, 300).astype(dtype).astype(float) for name in "xy"}
    return (CompiledPlan([node])(rows) if isinstance(node, Forest) else evaluate_rows([node], rows))[0].tolist()


@pytest.mark.parametrize("tests", [("<", "<=", ">", ">=", "=="), ("<", ">=")])
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_the_scores_are_the_same(tests, dtype):
    node = parse_with_forests(forest(tests), resolve)
    assert isinstance(node, Forest)
    assert scores(node, dtype) == scores(parse_expression(forest(tests), resolve), dtype)


def test_edited_text_means_what_it_means_to_the_general_parser():
    generator, text, read = random.Random(1), forest(), 0
    pieces = ["", ")", "(", ", ", ", 1", " + ", " * 2", "-", "1", "e", "i", "_", "nan", "#", "\n", "if(vector < 1, "]
    for _ in range(400):
        place = generator.randrange(len(text) + 1)
        edited = text[:place] + generator.choice(pieces) + text[place + generator.choice([0, 1, 2, 6]) :]
        try:
            node = parse_with_forests(edited, resolve)
        except ExpressionError:
            with pytest.raises(ExpressionError):
                parse_expression(edited, resolve)
            continue
        if isinstance(node, Forest):
            read += 1
            assert scores(node) == scores(parse_expression(edited, resolve))
    assert read > 10
