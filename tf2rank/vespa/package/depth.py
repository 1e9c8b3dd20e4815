"""What to tell the user of a model that is too deep for Vespa."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tf2rank.ir.nodes import Node
from tf2rank.ir.origins import InTurn
from tf2rank.vespa.expression.outlining import chain_length

# The ends of a shorter loop may be cut into functions a little differently.
_SPARE_FUNCTIONS = 2

# A level takes 400 to 750 bytes of stack, by how far the JVM has compiled its code. A config server has 1 MB, and a
# container, which loads stateless models, half of that.
SAFE_NESTING, SAFE_STATELESS_NESTING = 1200, 600
CONFIG_SERVER_OPTIONS = "VESPA_CONFIGSERVER_JVMARGS"


def larger_stack(megabytes: int, in_container: bool) -> str:
    if in_container:
        return f'put <jvm options="-Xss{megabytes}m"/> into the container\'s <nodes> in services.xml'
    return f"set {CONFIG_SERVER_OPTIONS}=-Xss{megabytes}m on the config servers"


def nesting_warnings(nesting: int, stateless: bool) -> list[str]:
    if nesting <= (limit := SAFE_STATELESS_NESTING if stateless else SAFE_NESTING):
        return []
    return [
        f"the model's expressions nest {nesting:,} levels deep in all, and past {limit:,} Vespa may fail to deploy "
        f"them with a StackOverflowError. Export the model for shorter sequences, or "
        f"{larger_stack(max(4, 2 * nesting // SAFE_NESTING + 1), stateless)}"
    ]


class LongLoop(NamedTuple):
    path: str
    steps: int
    steps_that_fit: int


def long_loop(order: Sequence[Node], functions: Collection[Node], roots: Sequence[Node], limit: int) -> LongLoop | None:
    """The loop to blame, and how many steps all loops may take for the chain of functions to stay within the limit."""
    turns = {node: (node.origin.loop, node.origin.turn) for node in order if isinstance(node.origin, InTurn)}

    def depth(steps: int) -> int:
        left = {node for node in functions if node not in turns or turns[node][1] < steps}
        return chain_length(order, left, roots)

    longest = max((turn + 1 for _, turn in turns.values()), default=0)
    fitting = bisect_right(range(longest), limit - _SPARE_FUNCTIONS, key=depth) - 1
    excess = Counter(path for node, (path, turn) in turns.items() if turn >= fitting and node in functions)
    if fitting < 1 or not excess:
        return None
    ((blamed, _),) = excess.most_common(1)
    return LongLoop(blamed, max(turn + 1 for path, turn in turns.values() if path == blamed), fitting)
