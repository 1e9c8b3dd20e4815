"""Changes to a graph that keep its file well-formed, so that they get past the loader and into the importer.

`choose(options)` picks one of a sequence: at random in tests, by the input's bytes in the fuzzer.
"""

import numpy as np

from tests.damage.writing import TYPES, set_attribute, set_tensor
from tf2rank.importer.tensorflow.ops import supported_ops
from tf2rank.savedmodel.protos import parse_message

INTEGERS = (-(2**31), -3, -2, -1, 0, 1, 2, 3, 5, 64, 1000, 2**31 - 1)
FLOATS = (0.0, -1.0, 0.5, 1e-40, 3e38, float("inf"), float("nan"))
DTYPES = (*TYPES.values(), 0, 4, 6, 8, 14, 19, 20, 21, 23)
SHAPES = ((), (0,), (1,), (2,), (3,), (1, 1), (2, 2), (2, 0), (1, 3, 1))


def needed_nodes(meta_graph):
    """Lists of the nodes that signatures and initialisers reach: one for the top level, and one for each function."""
    top = {node.name: node for node in meta_graph.graph_def.node}
    functions = {function.signature.name: function for function in meta_graph.graph_def.library.function}
    waiting = [output.value.name for signature in meta_graph.signature_def for output in signature.value.outputs]
    reached = {}
    while waiting:
        if (name := waiting.pop().lstrip("^").split(":")[0]) in top:
            reached[name] = top.pop(name)
            waiting += reached[name].input
    bodies = [list(reached.values())]
    for body in bodies:
        called = (attribute.value.func.name for node in body for attribute in node.attr)
        bodies += [list(functions.pop(name).node_def) for name in called if name in functions]
    return bodies


def swap_op(node, body, choose):
    node.op = choose(supported_ops())


def take_another_nodes_op(node, body, choose):
    other = choose(body)
    attributes = [{"key": entry.key, "value": entry.value} for entry in other.attr]
    if other is not node:
        node.op = other.op
        del node.attr[:]
        for attribute in attributes:
            node.attr.add(**attribute)


def swap_input(node, body, choose):
    if node.input:
        node.input[choose(range(len(node.input)))] = choose([name for other in body for name in other.input])


def change_input_count(node, body, choose):
    node.input[:] = choose([node.input[:-1], node.input[::-1], [*node.input, *node.input[:1]]])


def drop_attribute(node, body, choose):
    if node.attr:
        del node.attr[choose(range(len(node.attr)))]


def change_attribute_kind(node, body, choose):
    if node.attr:
        set_attribute(choose(node.attr).value, choose([1, 0.5, True, b"", "int64", "missing", (2,), [], np.ones(2)]))


def change_attribute(node, body, choose):
    attributes = [entry.value for entry in node.attr if not entry.key.startswith("_")]
    if not attributes:
        return
    value = choose(attributes)
    match value.WhichOneof("kind"):
        case "i":
            value.i = choose(INTEGERS)
        case "f":
            value.f = choose(FLOATS)
        case "b":
            value.b = not value.b
        case "s":
            value.s = choose([b"", b"\xff", b"SAME", b"NCHW", value.s * 2])
        case "type":
            value.type = choose(DTYPES)
        case "shape":
            change_shape(value.shape, choose)
        case "list" if value.list.i:
            value.list.i[choose(range(len(value.list.i)))] = choose(INTEGERS)
        case "list" if value.list.type:
            value.list.type[choose(range(len(value.list.type)))] = choose(DTYPES)
        case "list" if value.list.shape:
            change_shape(choose(value.list.shape), choose)


def change_constant(node, body, choose):
    tensors = [entry.value.tensor for other in body for entry in other.attr if entry.value.HasField("tensor")]
    if not tensors:
        return
    tensor = choose(tensors)
    dtype = {number: name for name, number in TYPES.items()}.get(tensor.dtype, "float32")
    shape = choose([tuple(min(abs(axis.size), 8) for axis in tensor.tensor_shape.dim)] * len(SHAPES) + [*SHAPES])
    pool = (b"", b"a", b"\xff") if dtype == "string" else FLOATS if dtype.startswith("float") else INTEGERS
    cells = np.resize(np.array([choose(pool) for _ in range(3)], object if dtype == "string" else dtype), shape)
    tensor.Clear()
    set_tensor(tensor, cells)


def change_shape(shape, choose):
    if shape.dim and choose([True, True, False]):
        choose(shape.dim).size = choose(INTEGERS)
    elif shape.dim and choose([True, False]):
        del shape.dim[-1]
    else:
        shape.dim.add(size=choose(INTEGERS))


def change_signature(meta_graph, choose):
    signatures = [entry.value for entry in meta_graph.signature_def]
    tensor = choose([entry.value for signature in signatures for entry in (*signature.inputs, *signature.outputs)])
    match choose(["shape", "dtype", "name"]):
        case "shape":
            change_shape(tensor.tensor_shape, choose)
        case "dtype":
            tensor.dtype = choose(DTYPES)
        case "name":
            tensor.name = f"{choose(meta_graph.graph_def.node).name}:0"


CHANGES = (
    *(swap_op, take_another_nodes_op, change_input_count, drop_attribute, change_attribute_kind, change_signature),
    *(swap_input, change_attribute, change_constant) * 3,
)


def mutated(graph_file, choose):
    """The bytes of a graph file, after one or two changes."""
    model = parse_message("SavedModel", graph_file)
    meta_graph = model.meta_graphs[0]
    places = [(node, body) for body in needed_nodes(meta_graph) for node in body]
    for _ in range(choose([1, 1, 2])):
        if (change := choose(CHANGES)) is change_signature:
            change_signature(meta_graph, choose)
        else:
            change(*choose(places), choose)
    return model.SerializeToString()


def damaged(content, choose):
    """Any file's bytes, cut short or with a bit flipped."""
    place = choose(range(len(content)))
    if choose([True, False, False, False]):
        return content[:place]
    return content[:place] + bytes([content[place] ^ 1 << choose(range(8))]) + content[place + 1 :]
