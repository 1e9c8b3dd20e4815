"""Constants, placeholders, function calls, assertions, and ops that pass their input on."""

from collections.abc import Sequence

from tf2rank.hir.dtypes import cell_of, unquantized
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Known, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers


def _asset(op: Op) -> Known | None:
    saved = op.frame.context.saved
    name = saved.asset_names.get(op.path)
    return None if name is None else known(bytes(saved.asset_path(name)), "string")


@lowers("Const", "HostConst")
def const(op: Op) -> Value:
    dtype = unquantized(op.attrs["dtype"])
    cell_of(dtype)
    value, context = _asset(op) or Known(op.attrs["value"], dtype), op.frame.context
    if not op.frame.body.name and context.saved.has_objects:  # a tensor that a function has captured
        context.grappler.at_run_time.add(value)
    return value


@lowers("Placeholder", "PlaceholderV2")
def placeholder(op: Op) -> Value:
    if asset := _asset(op):
        return asset
    raise Refusal(f"the signature does not feed it. Make it an input with --input '{op.path}:0'.")


@controls("PlaceholderWithDefault")
def placeholder_with_default(op: Op) -> Work[Outputs]:
    return _asset(op) or (yield op.inputs[0])


@controls(
    "Identity",
    "RefIdentity",
    "Snapshot",
    "StopGradient",
    "PreventGradient",
    "GuaranteeConst",
    "DebugGradientIdentity",
    "DebugIdentityV2",
    "DeepCopy",
    "EnsureShape",
    "Print",
)
def identity(op: Op) -> Work[Outputs]:
    return (yield op.inputs[0])


@controls("IdentityN", "NoOp", "ControlTrigger", "PrintV2")
def each_as_it_is(op: Op) -> Work[Outputs]:
    yield from ()
    return op.inputs


@controls("PartitionedCall", "StatefulPartitionedCall")
def call(op: Op) -> Work[Sequence[Value]]:
    yield from ()
    return op.frame.call(op.attrs["f"], op.path, op.inputs, op.guard)


@controls("Assert")
def assertion(op: Op) -> Work[Outputs]:
    """Vespa cannot raise, but Python can. Of an assertion about the batch, it keeps what that says of each row."""
    condition = yield op.inputs[0]
    if isinstance(condition, Known | Computed):
        op.check(condition, "the model's assertion fails")
    return []


@lowers("CheckNumerics", "CheckNumericsV2")
def check_numerics(op: Op) -> Value:
    is_finite = op.run("IsFinite", op[0])
    op.check(is_finite, "the model checks for NaN and infinity, and finds some")
    return op[0]
