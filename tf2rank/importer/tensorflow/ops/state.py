"""Variables. Reading one gives a constant; writing one that the outputs read makes a model stateful."""

import numpy as np

from tf2rank.hir.dtypes import cell_of, unquantized
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Known, Resource, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls
from tf2rank.importer.tensorflow.unsupported import STATEFUL


def resource(op: Op, made: Resource | None = None) -> Resource:
    """The resource that the node makes. Nodes with the same shared name make the same one."""
    shared = op.attrs.get("shared_name")
    key = f"shared {shared!r}" if shared else op.path
    if "Var" in op.type and op.frame.context.saved.has_variable(op.path):
        key = op.path  # a shared name is not always unique among saved variables
    return op.frame.context.resources.setdefault(key, made or Resource(op.path, op.type))


def _value(op: Op, variable: Resource) -> Work[Value]:
    context = op.frame.context
    context.read.add(variable.name)
    if variable.contents is not None:
        return (yield variable.contents)
    dtype = unquantized(context.saved.graph.nodes[variable.name].attrs["dtype"])
    cell_of(dtype)
    return Known(context.saved.variable(variable.name), dtype, variable.name)


@controls("VarHandleOp")
def handle(op: Op) -> Work[Outputs]:
    yield from ()
    return resource(op)


@controls("Variable", "VariableV2")
def reference_variable(op: Op) -> Work[Outputs]:
    return (yield from _value(op, resource(op)))


@controls("ReadVariableOp")
def read(op: Op) -> Work[Outputs]:
    return (yield from read_variable(op, op.inputs[0]))


def read_variable(op: Op, handle: Value) -> Work[Value]:
    variable = yield handle
    return (yield from _value(op, variable)) if isinstance(variable, Resource) else variable


@controls("VariableShape")
def variable_shape(op: Op) -> Work[Outputs]:
    value = yield from read_variable(op, op.inputs[0])
    return known(value.shape, op.attrs["out_type"]) if isinstance(value, Known | Computed) else value


@controls("VarIsInitializedOp", "IsVariableInitialized")
def is_initialised(op: Op) -> Work[Outputs]:
    variable = yield from _named_variable(op)
    assert variable is not None
    return known(variable.contents is not None or op.frame.context.saved.has_variable(variable.name), "bool")


_PASSES_VARIABLE_ON = ("Switch", "RefSwitch", "Enter", "RefEnter", "Identity", "RefIdentity")


def _named_variable(op: Op) -> Work[Resource | None]:
    """It is told by its node, as reading it could fail for lack of a value, and a branch's condition could too."""
    frame, nodes = op.frame, op.frame.body.nodes
    source, seen = nodes[op.path.removeprefix(frame.prefix)].inputs[0], set()
    while source.node in nodes and nodes[source.node].op in _PASSES_VARIABLE_ON and source not in seen:
        seen.add(source)
        source = nodes[source.node].inputs[0]
    target = nodes.get(source.node)
    if target is not None and target.op in ("Variable", "VariableV2", "VarHandleOp"):
        prefix = frame.prefix if frame.body.name else ""  # the turns of a TF1 loop share the graph's variables
        return resource(Op(target.op, prefix + target.name, target.attrs, (), frame))
    handle = yield frame.tensor(source)
    return handle if isinstance(handle, Resource) else None


@controls(
    "Assign",
    "AssignAdd",
    "AssignSub",
    "AssignVariableOp",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "CountUpTo",
    "ResourceCountUpTo",
    "LookupTableRemoveV2",
    *(
        f"{kind}Scatter{how}"
        for kind in ("", "Resource")
        for how in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min")
    ),
    *(f"{kind}ScatterNd{how}" for kind in ("", "Resource") for how in ("Update", "Add", "Sub")),
)
def write(op: Op) -> Work[Outputs]:
    context, target = op.frame.context, (yield from _named_variable(op))
    if target is not None and context.is_initialising and op.type in ("Assign", "AssignVariableOp"):
        target.contents = op.inputs[1]
        return op.inputs[1]
    if target is not None and target.name in context.read and op.type in ("Assign", "AssignVariableOp"):
        new, old = (yield op.inputs[1]), (yield from _value(op, target))
        if _is_unchanged(new, old):
            return old
    if target is not None:
        context.written[target.name] = (op.path, op.type)
    raise Refusal(STATEFUL)


def _is_unchanged(new: Value, old: Value) -> bool:
    """Keras on JAX writes all variables that it does not train back on each call."""
    if isinstance(new, Known) and isinstance(old, Known) and new.variable == old.variable is not None:
        return new.array is old.array or np.array_equal(new.array, old.array, equal_nan=new.array.dtype.kind == "f")
    return new is old
