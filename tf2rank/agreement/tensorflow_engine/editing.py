"""The top level of a GraphDef, edited so that a session can feed and fetch tensors inside called functions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tf2rank.importer.tensorflow.tensor_names import Location, called_function
from tf2rank.savedmodel import Body, GraphNode, SavedModel, TensorRef

_INSIDE = "/_inside_/"  # a plain slash could make the name of a node that is already there

# Placement means nothing on one CPU, stored shapes are sometimes wrong, and a Python gradient is not in the file.
_DROPPED_ATTRIBUTES = ("_class", "_output_shapes", "_gradient_op_type", "_handle_data")
_NESTING = {"Switch": 1, "Enter": 1, "Merge": -1, "Exit": -1}


def node_of(reference: str) -> str:
    return TensorRef.parse(reference.lstrip("^")).node


class EditedGraph:
    def __init__(self, graph_def: Any, saved: SavedModel, new_node: Callable[..., Any]) -> None:
        self.nodes: dict[str, Any] = {node.name: node for node in graph_def.node}
        self._graph_def, self._saved, self._new_node = graph_def, saved, new_node
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._replacements: dict[TensorRef, str] = {}
        self._inlined: set[str] = set()

    def expose(self, location: Location) -> str:
        """Inline the calls that lead to the tensor, and give its name."""
        prefix = ""
        for call in location.calls:
            self._inline(prefix + call.name, call)
            prefix += call.name + _INSIDE
        return f"{prefix}{location.node.name}:{location.output}"

    def inline_all(self, names: Iterable[str]) -> None:
        """Inline every call that these top-level nodes need."""
        waiting = [
            ("", self._saved.graph.nodes[name]) for name in self.needed(names) if name in self._saved.graph.nodes
        ]
        while waiting:
            prefix, node = waiting.pop()
            if body := called_function(self._saved, node):
                self._inline(prefix + node.name, node)
                waiting += [(prefix + node.name + _INSIDE, inner) for inner in body.nodes.values()]

    def cut(self, tensor: str, dtype: int) -> str:
        """Make the tensor's readers read a new placeholder, and give its name."""
        name = f"tf2rank_cut_{len(self._replacements)}"
        self.nodes[name] = self._new_node(name=name, op="Placeholder")
        self.nodes[name].attr["dtype"].type = dtype
        self._replacements[TensorRef.parse(self.resolved(tensor))] = f"{name}:0"
        return f"{name}:0"

    def resolved(self, reference: str) -> str:
        """What stands for the tensor after the edits."""
        while (replacement := self._replacements.get(TensorRef.parse(reference))) is not None:
            reference = replacement
        return reference

    def needed(self, names: Iterable[str]) -> list[str]:
        found = dict.fromkeys(names)
        waiting = list(found)
        while waiting:
            for name in self._sources(waiting.pop()):
                if name not in found:
                    found[name] = None
                    waiting.append(name)
        return [name for name in found if name in self.nodes]

    def ops_of(self, node: Any) -> set[str]:
        """The node's op, with those of all functions that it may run."""
        ops, seen, waiting = set(), set(), [node]
        while waiting:
            inner = waiting.pop()
            if inner.op not in self._functions:
                ops.add(inner.op)
            for name in self._functions_of(inner):
                if name not in seen:
                    seen.add(name)
                    waiting += self._functions[name].node_def
        return ops

    def stop_waiting_for(self, is_lost: Callable[[Any], bool]) -> None:
        """Drop the control edges from nodes that cannot run, which matters once a cut has made them needless."""
        readers = defaultdict(list)
        for name, node in self.nodes.items():
            for reference in node.input:
                if not reference.startswith("^"):
                    readers[node_of(self.resolved(reference))].append(name)
        waiting = [name for name, node in self.nodes.items() if is_lost(node)]
        lost = set(waiting)
        while waiting:
            fresh = set(readers[waiting.pop()]) - lost
            lost |= fresh
            waiting += fresh
        for node in self.nodes.values():
            node.input[:] = [name for name in node.input if not (name.startswith("^") and name[1:] in lost)]

    def conditional_nodes(self) -> set[str]:
        """The nodes within a first-generation branch or loop, which a session cannot fetch."""
        depths: dict[str, int] = {}
        started: set[str] = set()
        stack = list(self.nodes)
        while stack:
            name = stack[-1]
            every_source = [source for source in self._sources(name) if source in self.nodes]
            sources = [source for source in every_source if not self.nodes[source].op.endswith("NextIteration")]
            if name not in started:
                started.add(name)
                stack += [source for source in sources if source not in started]
                continue
            stack.pop()
            drives_loop = len(sources) < len(every_source) or any(self.nodes[s].op == "LoopCond" for s in sources)
            change = 0 if drives_loop else _NESTING.get(self.nodes[name].op.removeprefix("Ref"), 0)
            depths.setdefault(name, max((depths.get(source, 0) for source in sources), default=0) + change)
        return {name for name, depth in depths.items() if depth > 0}

    def graph_def(self, names: Iterable[str]) -> Any:
        """A GraphDef with only what these nodes need."""
        result = type(self._graph_def)(versions=self._graph_def.versions)
        for name in self.needed(names):
            result.node.append(self.nodes[name])
            node = result.node[-1]
            node.input[:] = map(self.resolved, list(node.input))
            node.ClearField("device")
            for attribute in _DROPPED_ATTRIBUTES:
                node.attr.pop(attribute, None)
        waiting, added = list(result.node), set()
        while waiting:
            for name in self._functions_of(waiting.pop()):
                if name not in added:
                    added.add(name)
                    result.library.function.append(self._functions[name])
                    waiting += result.library.function[-1].node_def
                    for inner in result.library.function[-1].node_def:
                        inner.ClearField("device")
        return result

    def _sources(self, name: str) -> list[str]:
        return [node_of(self.resolved(reference)) for reference in self.nodes[name].input] if name in self.nodes else []

    def _functions_of(self, node: Any) -> Iterator[str]:
        names = [node.op]
        for attribute in node.attr.values():
            names += [attribute.func.name, *(function.name for function in attribute.list.func)]
        return (name for name in names if name in self._functions)

    def _inline(self, name: str, call: GraphNode) -> None:
        """The call becomes a NoOp that waits for the function's effects, and each result an Identity behind that."""
        if name in self._inlined:
            return
        self._inlined.add(name)
        body = called_function(self._saved, call)
        assert body is not None
        function, prefix, inputs = self._functions[body.name], name + _INSIDE, list(self.nodes[name].input)
        arguments = dict(zip(body.arguments, inputs, strict=False))
        before = [reference for reference in inputs if reference.startswith("^")]

        def outside(tensor: TensorRef) -> str:
            return arguments.get(tensor.node) or f"{prefix}{tensor}"

        for original in function.node_def:
            inner, copy = body.nodes[original.name], self._new_node()
            copy.CopyFrom(original)
            copy.name = prefix + original.name
            copy.input[:] = [*map(outside, inner.inputs), *(f"^{prefix}{other}" for other in inner.controls), *before]
            self.nodes[copy.name] = copy
        self.nodes[name] = self._new_node(name=name, op="NoOp", input=[f"^{prefix}{node}" for node in body.effects])
        self._add_results(name, body, list(map(outside, body.results)))

    def _add_results(self, name: str, body: Body, results: list[str]) -> None:
        declared = self._functions[body.name].signature.output_arg
        for index, result in enumerate(results):
            node = self._new_node(name=f"{name}{_INSIDE}_result_{index}", op="Identity", input=[result, f"^{name}"])
            node.attr["T"].type = declared[index].type
            self.nodes[node.name] = node
            self._replacements[TensorRef(name, index)] = f"{node.name}:0"
