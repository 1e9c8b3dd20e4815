"""The answers are Vespa's: its C++ engine's, after deployment has expanded the shorthands."""

import math

import numpy as np
import pytest

from tf2rank import Error, evaluate, limits
from tf2rank.ir.nodes import Constant, Create, Input, Number
from tf2rank.ir.types import SCALAR
from tf2rank.vespa.expression.parser import parse_expression, references

INPUTS = {
    "query(a)": 2.0,
    "t": evaluate("tensor(x[3]):[1,4,4]"),
    "m": evaluate("tensor(x[2],y[2]):[[1,2],[3,4]]"),
    "s": evaluate("tensor(k{}):{a:1, 'b c':2, -1:3, 1:4, 'blå':5}"),
}


def scalar(name):
    return Input(name, SCALAR)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 ^ 2", 19),
        ("10 - 4 - 3", 3),
        ("2 * 7 % 4", 2),
        ("2 ^ 3 ^ 2", 512),
        ("-2 ^ 2", 4),
        ("-query(a) ^ 2", 4),
        ("2 ^ -1", 0.5),
        ("1 < 2 == 1", 1),
        ("1 || 0 && 0", 1),
        ("!0 + 1", 2),
        ("1 + 1 in [2, 3] && 1", 1),
        ("-1 in [-1]", 1),
        ("010 + 1. + 1.5f + 1E+1", 22.5),
        ("1 / -0.0", -math.inf),
        ("1 / -0", math.inf),
        ("true + true # a comment\n + $a", 4),
        ("'a' == \"\\x61\"", 1),
        ("'a' in ['b', 'c']", 0),
        ("switch(query( a )) { case 1: 10, case 2: 20, default: 30 }", 20),
        ("if(t - 3, 1, 2)", 2),
        ("t[1] + t{2} + t{x:0}", 9),
        ("m{x:1}{y:0}", 3),
        ("s{k:'b c'} + s{k:-1} + s{a} + s{k:01}", 10),
        ('s{k:"bl\\u00e5"}', 5),
        ("max(t, x)", 4),
        ("max(t, 2)", [2, 4, 4]),
        ("sum(m, x)", [4, 6]),
        ("argmax(t, x)", [0, 1, 1]),
        ("matmul(m, m{x:0}, y)", [5, 11]),
        ("xw_plus_b(m{x:0}, m, 1, y)", [6, 12]),
        ("softmax(tensor(x[2]):[1,1], x)", [0.5, 0.5]),
        ("l1_normalize(tensor(x[2]):[3,-1], x)", [1.5, -0.5]),
        ("l2_normalize(tensor(x[2]):[3,4], x)", [0.6, 0.8]),
        ("cosine_similarity(tensor(x[2]):[3,4], tensor(x[2]):[1,0], x)", 0.6),
        ("euclidean_distance(tensor(x[2]):[3,4], tensor(x[2]):[0,0], x)", 5),
        ("expand(t, y)", [[1], [4], [4]]),
        ("range(x[3])", [0, 1, 2]),
        ("diag(x[2],y[2])", [[1, 0], [0, 1]]),
        ("sum(top(2, s))", 9),
        ("unpack_bits(tensor<int8>(x[1]):[-125])", [1, 0, 0, 0, 0, 0, 1, 1]),
        ("unpack_bits(tensor<int8>(x[1]):[-125], int8, little)", [1, 1, 0, 0, 0, 0, 0, 1]),
        ("tensor(y[2],x[3]):[[1,2,3],[4,5,6]]", [[1, 4], [2, 5], [3, 6]]),
        ("tensor(x[2],y[2]):[1,2,3,query(a)]", [[1, 2], [3, 2]]),
        ("tensor(x[3]):{{x:1}:5}", [0, 5, 0]),
        ("tensor(t[2])(t)", [0, 1]),
    ],
)
def test_values(text, expected):
    np.testing.assert_array_equal(evaluate(text, INPUTS).cells, np.array(expected, float), strict=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a value but found the end"),
        (".5", "expected a value"),
        ("1 +\n  2 3", "expected an operator but found '3' .line 2, column 5"),
        ("(1", r"expected '\)'"),
        ("max(1, 2, 3)", r"expected '\)'"),
        ("'a", "no closing quote"),
        ("'\\u00e5'", "escape"),
        ("abs(1)", "no function abs"),
        ("log1p(1)", r"log1p\(1\) is neither"),
        ("1 in [query(a)]", "a number or a string"),
        ("t * m", "differ in dimension x"),
        ("if(1, t, cell_cast(t, float))", "different types"),
        ("reduce(t, sum, y)", "cannot reduce"),
        ("reduce(t, mean)", "one of avg"),
        ("t{x:3}", "outside the dimension"),
        ("s{k:''}", "cannot be empty"),
        ("map(t, f(a)(a * query(a)))", "only its own parameters"),
        ("tensor(i[2])(sum(map(t, f(a)(a + i))))", "only its own parameters"),
        ("map(t, f(a)(sum(a)))", "numbers only"),
        ("join(t, t, f(a)(a))", "2 parameters"),
        ("tensor(k{})(1)", "not dense"),
        ("tensor(x[0])(1)", "without cells"),
        ("tensor(x[2]):[1]", "1 entries, not 2"),
        ("tensor(x[2]):[1,2,3]", "more than 2"),
        ("tensor(x[99999999999]):{}", "leave out at most"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(Error, match=message):
        evaluate(text, INPUTS)


def test_references_are_canonical_and_listed():
    text = "if(a, h(), rankingExpression(g)) + sum(tensorFromLabels( attribute(f), key )) * attribute(v).count + $q"
    asked = []
    parse_expression(text, lambda name: asked.append(name) or scalar(name))
    assert asked == ["a", "h", "g", "tensorFromLabels(attribute(f),key)", "attribute(v).count", "query(q)"]
    assert references(text) == asked
    assert {"w", "constant(c)"} <= set(references("tensor<float>(x[2])(w{x:(x)}) * tensor(y[1]):[constant(c)]"))


def test_plain_numbers_become_constants():
    assert isinstance(parse_expression("tensor(x[2]):[1, -2]", scalar), Constant)
    assert isinstance(parse_expression("tensor(x[2]):[1, a]", scalar), Create)
    assert isinstance(parse_expression("-(2)", scalar), Number)
    assert parse_expression("if(a, 1, 2, 0.25)", scalar).probability == 0.25


def test_length_and_depth_need_no_recursion():
    assert evaluate(" + ".join(["1"] * 20_000)).cells == 20_000
    assert evaluate("-" * 5001 + "1").cells == -1
    assert evaluate("if(0, 0, " * 1500 + "7" + ")" * 1500).cells == 7
    assert evaluate("sum(tensor(x[1]):[" * 900 + "7" + "])" * 900).cells == 7


def test_deeper_nesting_is_refused_with_its_position():
    with pytest.raises(Error, match=f"nest deeper.*column {limits.MAX_EXPRESSION_DEPTH + 1}"):
        evaluate("(" * 100_000)
    with pytest.raises(Error, match="lambdas nest deeper"):
        evaluate("map_subspaces(t, f(t)(" * 500, INPUTS)
