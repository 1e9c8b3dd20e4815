"""Sigmoid and tanh of float cells without the C library, which Vespa calls once for each cell.

Both forms keep a small relative error, so that values near 0 stay in order.
"""

from collections.abc import Sequence

from tf2rank.ir import build
from tf2rank.ir.intervals import Intervals
from tf2rank.ir.nodes import Call, If, Map, Node, Parameter, Side, originating_in
from tf2rank.ir.walk import postorder, rebuilt
from tf2rank.passes.exactness import exact_operands

# tanh(v) is v * P(v^2) / Q(v^2), with a relative error under 3e-8: a minimax fit, with the highest power first.
# From the limit up it rounds to 1 in a float.
_TANH_P = (1.324289948e-08, 2.053411723e-05, 0.003491291777, 0.1337750084, 1.0)
_TANH_Q = (7.73247914e-07, 0.000327842331, 0.02586091928, 0.4671082111, 1.0)
_TANH_LIMIT = 9.1

# exp(y) is ((k * (y + 4))^3 + 128 * k^3)^3 - 1/3 up to the term in y^4. Each further cube triples the argument.
_K = (4 / 3 / 192**3) ** (1 / 9)
_CUBES = 6
_EXP_LIMIT = 700  # up to here the result and its derivative are finite doubles

# Below these sizes, the steps or the test of the range take longer than they save.
_FEWEST_CELLS, _FEWEST_TESTED_CELLS = 48, 512

# More are a long loop, whose steps must stay short enough to fit into Vespa's chain of functions.
_MOST_SIGMOIDS = 160


def with_fast_sigmoids(roots: Sequence[Node]) -> list[Node]:
    order = postorder(roots)
    functions = [node.function for node in order if isinstance(node, Call) and _is_candidate(node)]
    if not functions:
        return list(roots)
    exact: set[Node] = set()
    for node in reversed(order):
        exact.update(exact_operands(node, node in exact))
    intervals, are_few = Intervals(), functions.count("sigmoid") <= _MOST_SIGMOIDS
    done: dict[Node, Node] = {}
    tanh = None
    for node in order:
        new = done[node] = rebuilt(node, [done[operand] for operand in node.operands])
        if isinstance(new, Call) and _is_candidate(node) and node not in exact:
            with originating_in(node.origin):
                if new.function == "tanh":
                    done[node] = Map(new.operands, tanh := tanh or _tanh())
                elif are_few and node.side & Side.DOCUMENT and node.type.block_size >= _FEWEST_CELLS:
                    done[node] = _sigmoid(new, intervals.of(node.operands[0]).magnitude < _EXP_LIMIT)
    return [done[root] for root in roots]


def _is_candidate(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("sigmoid", "tanh") and node.type.cell == "float"


def _tanh() -> Node:
    """A lambda, which Vespa compiles."""
    value = Parameter(0)
    saturated = build.where(value > 0, 1, build.where(value < 0, -1, value))
    ratio = value * _polynomial(_TANH_P, value * value) / _polynomial(_TANH_Q, value * value)
    return If(Call("fabs", value) < _TANH_LIMIT, ratio, saturated)


def _polynomial(coefficients: Sequence[float], variable: Node) -> Node:
    total = variable * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * variable + coefficient
    return total


def _sigmoid(node: Call, is_in_range: bool) -> Node:
    """Steps on the whole tensor, which Vespa vectorises. Each reads only the one before, so none needs a name."""
    [value] = node.operands
    if not is_in_range and (node.type.block_size < _FEWEST_TESTED_CELLS or node.type.mapped):
        return node
    power = _cubed(_cubed(build.cast(value, "double") * (-_K / 3**_CUBES) + 4 * _K) + 128 * _K**3) - 1 / 3
    for _ in range(_CUBES):
        power = _cubed(power)
    fast = build.cast(Map([power + 1], 1 / Parameter(0)), "float")
    return fast if is_in_range else If(build.contract(value, value, value.type.names) < _EXP_LIMIT**2, fast, node)


def _cubed(tensor: Node) -> Node:
    return build.call("pow", tensor, 3)
