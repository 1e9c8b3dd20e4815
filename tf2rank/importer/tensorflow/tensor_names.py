"""Finding a tensor by name, also inside called functions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tf2rank.errors import ConversionError
from tf2rank.limits import MAX_CALL_DEPTH, MAX_VISITED_NODES
from tf2rank.savedmodel import Body, GraphNode, SavedModel, TensorRef


class Location(NamedTuple):
    calls: tuple[GraphNode, ...]  # from the top level down
    node: GraphNode
    output: int

    @property
    def path(self) -> str:
        return "/".join(node.name for node in (*self.calls, self.node))


def called_function(saved: SavedModel, node: GraphNode) -> Body | None:
    if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
        return saved.functions[node.attrs["f"]]
    return saved.functions.get(node.op)


def locate_exactly(saved: SavedModel, name: str) -> Location | None:
    """By its whole path: the names of the calls that lead to the node, and its own, joined by slashes."""
    path, index = TensorRef.parse(name)
    searches: list[tuple[tuple[GraphNode, ...], Body, str]] = [((), saved.graph, path)]
    while searches:
        calls, body, rest = searches.pop()
        if rest in body.nodes:
            return Location(calls, body.nodes[rest], index)
        for cut in (place for place, letter in enumerate(rest) if letter == "/"):
            if rest[:cut] in body.nodes and (inner := called_function(saved, body.nodes[rest[:cut]])):
                searches.append(((*calls, body.nodes[rest[:cut]]), inner, rest[cut + 1 :]))
    return None


def locate(saved: SavedModel, name: str, ends: Sequence[Location]) -> Location:
    """By its whole path, or by the end of it if only one node behind the ends has that."""
    if found := locate_exactly(saved, name):
        return found
    path, index = TensorRef.parse(name)
    every = list(_behind(saved, ends or _everything(saved)))
    matches = [location._replace(output=index) for location in every if location.path.endswith(f"/{path}")]
    if len(matches) == 1:
        return matches[0]
    if matches:
        choices = ", ".join(repr(match.path) for match in matches[:8])
        raise ConversionError(f"{name!r} fits {len(matches)} nodes. Name one in full: {choices}")
    from difflib import get_close_matches

    close = get_close_matches(path, [location.node.name for location in every[:20_000]], 3)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    raise ConversionError(
        f"{saved.folder} has no output called {name!r}, and no such node that the outputs depend on.{hint} "
        "`tf2rank inspect` lists outputs."
    )


def _everything(saved: SavedModel) -> Iterator[Location]:
    for node in saved.graph.nodes.values():
        inner = called_function(saved, node)
        yield from (Location((), node, index) for index in range(len(inner.results) if inner else 1))


def _behind(saved: SavedModel, ends: Iterable[Location]) -> Iterator[Location]:
    """Each node that the ends depend on, once, followed into calls and out of them again."""
    waiting = [(end.calls, TensorRef(end.node.name, end.output)) for end in ends][::-1]
    seen: set[tuple[tuple[GraphNode, ...], TensorRef]] = set()
    given: set[tuple[tuple[GraphNode, ...], str]] = set()
    while waiting and len(seen) < MAX_VISITED_NODES // 10:
        calls, tensor = place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        body = (called_function(saved, calls[-1]) if calls else None) or saved.graph
        if (node := body.nodes.get(tensor.node)) is None:
            passed = dict(zip(body.arguments, calls[-1].inputs, strict=False))
            waiting += [(calls[:-1], passed[tensor.node])] if tensor.node in passed else []
            continue
        if (calls, node.name) not in given:
            given.add((calls, node.name))
            yield Location(calls, node, 0)
        if len(calls) < MAX_CALL_DEPTH and (inner := called_function(saved, node)):
            waiting += [((*calls, node), result) for result in inner.results[tensor.index : tensor.index + 1]]
        else:
            waiting += [(calls, source) for source in reversed(node.inputs)]
