"""Noise. It fails a conversion unless what follows makes it a constant, as dropout does when it keeps everything."""

from tf2rank.hir.axes import Filter, Loop, parts_of
from tf2rank.hir.builders.broadcasting import axes_for
from tf2rank.hir.nodes import Opaque
from tf2rank.hir.values import Computed, Failed, Value
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers, lowers_on
from tf2rank.importer.tensorflow.unsupported import RANDOM
from tf2rank.ir import build

_UNIFORM = (0, 1 - 2**-52)  # so that 1 more is still below 2
_NORMAL = (-40, 40)  # no double is small enough to lead further out
_NOISE = {
    "RandomUniform": _UNIFORM,
    "StatelessRandomUniform": _UNIFORM,
    "StatelessRandomUniformV2": _UNIFORM,
    "RandomStandardNormal": _NORMAL,
    "StatelessRandomNormal": _NORMAL,
    "StatelessRandomNormalV2": _NORMAL,
    "TruncatedNormal": _NORMAL,
    "StatelessTruncatedNormal": _NORMAL,
    "StatelessTruncatedNormalV2": _NORMAL,
}


@lowers(*_NOISE)
def noise(op: Op) -> Value:
    axes, dtype = axes_for(op.lengths(0)), op.attrs["dtype"]
    # It differs from cell to cell, so that no reduction or slice of it is taken for the noise itself.
    cells = [
        part.var if isinstance(part, Loop) else build.positions(part.name, part.length, "float")
        for part in parts_of(axes)
        if not isinstance(part, Filter)
    ]
    return Computed(Opaque(dtype, _NOISE[op.type], RANDOM, cells), axes, dtype)


@lowers_on(Failed, *(name for name in _NOISE if name.startswith("Stateless")))
def noise_from_any_seed(op: Op) -> Outputs | None:
    """A seed that is state has failed before any rule could see that it does not matter."""
    return None if isinstance(op.inputs[0], Failed) else noise(op)
