"""XlaCallModule, in which JAX exports a whole model. The StableHLO importer does the work."""

from collections.abc import Callable
from functools import partial

from tf2rank.hir.builders.integers import Integers
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.tensorflow.lazy import Lazy, Work, force
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls
from tf2rank.importer.tensorflow.walker import attempt


@controls("XlaCallModule")
def call_module(op: Op) -> Work[Outputs]:
    """An input is read only if an output needs it: the seeds of dropout are inputs too."""
    from tf2rank.importer import stablehlo  # few models need it

    def read(index: int) -> Operand | Failed:
        value = force(op.inputs[index])
        if isinstance(value, Known | Computed | Failed):
            return value
        return op.failure(f"its input {index} is {value.description}. Make it a dense tensor first.")

    def work_out(output: Callable[[], Value]) -> Work[Value]:
        yield from ()
        return output()

    def lazily(index: int) -> Work[Value]:
        (value,) = yield from attempt(op, work_out(outputs[index]))
        context.trace.append((op.path, op.type, [Value()] * index + [value]))
        return value

    yield from ()
    context = op.frame.context
    host = stablehlo.Host(op.path, context.budget, Integers(partial(kept_exact, op)))
    outputs = stablehlo.call_module(op.attrs, [partial(read, index) for index in range(len(op.inputs))], host)
    return [Lazy(op.path, partial(lazily, index)) for index in range(len(outputs))]
