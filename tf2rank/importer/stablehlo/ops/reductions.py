"""Reductions, and the functions that JAX writes out with them."""

from collections.abc import Sequence
from functools import partial

from tf2rank.hir import sizes
from tf2rank.hir.builders import elementwise
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.combining import folded
from tf2rank.hir.builders.functions import apply, sorting_keys, without_nan
from tf2rank.hir.builders.movement import merge_axes
from tf2rank.hir.builders.ordering import position_of_extreme
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import move_axis, transpose
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.monoids import neutral
from tf2rank.hir.values import Known, Operand, known
from tf2rank.importer.stablehlo.ops.cellwise import converted
from tf2rank.importer.stablehlo.patterns import aggregator_of, comparison, parameter_of
from tf2rank.importer.stablehlo.registry import Op, Outputs, lowers
from tf2rank.importer.stablehlo.tensors import Deferred, Plain, Tensor
from tf2rank.importer.stablehlo.terms import Body, Term


def aggregated(op: Op, value: Operand, aggregator: str, axes: Sequence[int]) -> Operand:
    """A maximum or a minimum passes over NaN, as it does where TensorFlow runs the module."""
    if value.dtype in FLOATS and aggregator in ("max", "min"):
        value = without_nan(value, neutral(aggregator, value.dtype))
    result = reduce(value, aggregator, axes)
    return op.integers.wrapped(result) if aggregator in ("sum", "prod") else result


def is_neutral(start: Operand, aggregator: str) -> bool:
    return isinstance(start, Known) and bool((start.array == neutral(aggregator, start.dtype)).all())


def combining(op: Op, earlier: Sequence[Operand], later: Sequence[Operand]) -> list[Operand]:
    return op.apply(op.term.bodies[0], [*earlier, *later])


def inputs_and_starts(op: Op) -> tuple[list[Tensor], list[Operand]]:
    """In the body's types, which may be wider."""
    count = len(op.term.types)
    pairs = list(zip(op.tensors[: 2 * count], op.term.types * 2, strict=True))
    tensors = [t if t.dtype == own.dtype else Plain(converted(op, t.cells, own.dtype), t.shape) for t, own in pairs]
    return tensors[:count], [start.cells for start in tensors[count:]]


@lowers("reduce")
def reduce_(op: Op) -> Outputs:
    (tensors, starts), axes, body = inputs_and_starts(op), sorted(op.term["dimensions"]), op.term.bodies[0]
    kept = [axis for axis in range(tensors[0].rank) if axis not in axes]
    shape = tuple(tensors[0].shape[axis] for axis in kept)
    if any(tensors[0].shape[axis] == 0 for axis in axes):
        return [Plain(start, shape) for start in starts]
    if aggregator := aggregator_of(body):
        total = aggregated(op, tensors[0].along(axes), aggregator, axes)
        return Plain(total if is_neutral(starts[0], aggregator) else op.apply(body, [starts[0], total])[0], shape)
    extreme = _extreme_sought(body) if [tensors[-1].counted_axis()] == axes else None
    if extreme and is_neutral(starts[0], extreme) and is_neutral(starts[1], "sum"):
        values = move_axis(tensors[0].along(axes), axes[0], -1)
        best = Deferred(shape, values.dtype, partial(aggregated, op, values, extreme, [values.rank - 1]))
        return [best, Plain(_position_of(op, values, extreme, tensors[1].dtype), shape)]
    rows = [merge_axes(transpose(tensor.full, [*kept, *axes]), len(kept), len(axes)) for tensor in tensors]
    return [Plain(each, shape) for each in combining(op, starts, folded(rows, len(kept), partial(combining, op)))]


def _extreme_sought(body: Body) -> str | None:
    """The aggregator, if the body is that of JAX's argmax or argmin: the first NaN wins, or else the first extreme."""
    match body:
        case (
            Term("select", (wins, value, other_value)),
            Term("select", (Term("or", (same_wins, Term("and", (ties, is_earlier)))), place, other_place)),
        ) if same_wins is wins and list(map(parameter_of, [value, place, other_value, other_place])) == [0, 1, 2, 3]:
            if wins.name == "or" and comparison(wins.operands[1], "!=") == (value, value):
                wins = wins.operands[0]
            elif value.dtype in FLOATS:
                return None
            if comparison(ties, "==") == (value, other_value) and comparison(is_earlier, "<") == (place, other_place):
                found = [
                    name
                    for name, sign in (("max", ">"), ("min", "<"))
                    if comparison(wins, sign) == (value, other_value)
                ]
                return found[0] if found else None
    return None


def _position_of(op: Op, values: Operand, extreme: str, dtype: str) -> Operand:
    if values.dtype in FLOATS:
        values, extreme = sorting_keys(apply("negative", values) if extreme == "min" else values, False, False), "max"
    position = position_of_extreme(values, extreme)
    return op.integers.cast(
        op.integers.within(position, (0, max(int(min(sizes.bounds(values.shape[-1])[1], 2**31)) - 1, 0))), dtype
    )


@lowers("map")
def map_(op: Op) -> Tensor:
    return Plain(op.apply(op.term.bodies[0], [tensor.cells for tensor in op.tensors])[0], op.tensors[0].shape)


@lowers("mean")
def mean(op: Op) -> Tensor:
    """A sum over its second operand, which is most often the number of terms."""
    tensor, count, axes = op.tensors[0], op.tensors[1].cells, op.term["dimensions"]
    shape = tuple(length for axis, length in enumerate(tensor.shape) if axis not in axes)
    values = converted(op, tensor.along(axes), op.dtype)
    if isinstance(count, Known) and count.array.item() == sizes.product(tensor.shape[axis] for axis in axes):
        return Plain(reduce(values, "avg", axes), shape)
    return Plain(apply("divide", reduce(values, "sum", axes), cast(count, op.dtype)), shape)


@lowers("softmax")
def softmax(op: Op) -> Tensor:
    tensor, axes = op.tensors[0], op.term["dimensions"]
    logits = tensor.along(axes)
    shifted = elementwise.subtract(logits, reduce(logits, "max", axes, keep_dims=True))
    powers = apply("exp", shifted)
    total = reduce(powers, "sum", axes, keep_dims=True)
    result = elementwise.subtract(shifted, apply("log", total)) if op.term["is_log"] else apply("divide", powers, total)
    return Plain(result, tensor.shape)


def _per_feature(op: Op, index: int) -> Operand:
    return op.tensors[index].spread(op.tensors[0].shape, [op.term["feature_index"]]).cells


def _other_axes(op: Op) -> list[int]:
    return [axis for axis in range(op.tensors[0].rank) if axis != op.term["feature_index"]]


def _inverse_deviation(op: Op, variance: Operand) -> Operand:
    return apply("rsqrt", elementwise.add(variance, known(op.term["epsilon"], op.dtype)))


def _normalised(op: Op, average: Operand, variance: Operand) -> Tensor:
    scale = elementwise.multiply(_inverse_deviation(op, variance), _per_feature(op, 1))
    scaled = elementwise.multiply(elementwise.subtract(op.tensors[0].cells, average), scale)
    return Plain(elementwise.add(scaled, _per_feature(op, 2)), op.tensors[0].shape)


@lowers("batch_norm_inference")
def batch_norm_inference(op: Op) -> Tensor:
    return _normalised(op, _per_feature(op, 3), _per_feature(op, 4))


@lowers("batch_norm_training")
def batch_norm_training(op: Op) -> Outputs:
    value, axes = op.tensors[0].full, _other_axes(op)
    average = reduce(value, "avg", axes, keep_dims=True)
    centred = elementwise.subtract(value, average)
    variance = reduce(elementwise.multiply(centred, centred), "avg", axes, keep_dims=True)
    return [_normalised(op, average, variance), Plain(average).squeezed(axes), Plain(variance).squeezed(axes)]


@lowers("batch_norm_grad")
def batch_norm_grad(op: Op) -> Outputs:
    multiply, subtract, axes = elementwise.multiply, elementwise.subtract, _other_axes(op)
    inverse, slopes = _inverse_deviation(op, _per_feature(op, 3)), op.tensors[4].full
    standard = multiply(subtract(op.tensors[0].full, _per_feature(op, 2)), inverse)
    products = multiply(slopes, standard)
    of_shift, of_scale = (reduce(each, "avg", axes, keep_dims=True) for each in (slopes, products))
    of_value = multiply(subtract(subtract(slopes, of_shift), multiply(standard, of_scale)), inverse)
    return [multiply(of_value, _per_feature(op, 1)), reduce(products, "sum", axes), reduce(slopes, "sum", axes)]
