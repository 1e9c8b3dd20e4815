"""Matrix products and convolutions."""

from collections.abc import Sequence
from functools import reduce

from tf2rank.hir import sizes
from tf2rank.hir.builders.contraction import einsum
from tf2rank.hir.builders.convolution import convolved
from tf2rank.hir.builders.elementwise import add, compare
from tf2rank.hir.builders.movement import concat, take
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.builders.windows import Slide, lengths_of
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, known
from tf2rank.importer.stablehlo.ops.cellwise import converted
from tf2rank.importer.stablehlo.ops.movement import padded, reversed_along, taps
from tf2rank.importer.stablehlo.registry import Op, lowers
from tf2rank.importer.stablehlo.tensors import Plain, Tensor

Axes = tuple[Sequence[int], Sequence[int]]  # of the left operand, and of the right


def _factor(op: Op, value: Operand) -> Operand:
    """In the result's type. Truth values are counted."""
    return converted(op, value, "int32" if op.dtype == "bool" else op.dtype)


def _total(op: Op, value: Operand) -> Operand:
    return compare(">", value, known(0, value.dtype)) if op.dtype == "bool" else op.integers.wrapped(value)


@lowers("dot_general")
def dot_general(op: Op) -> Tensor:
    term = op.term
    batching = term["lhs_batching_dimensions"], term["rhs_batching_dimensions"]
    return _product(op, batching, (term["lhs_contracting_dimensions"], term["rhs_contracting_dimensions"]))


@lowers("dot")
def dot(op: Op) -> Tensor:
    return _product(op, ([], []), ([op.tensors[0].rank - 1], [0]))


def _product(op: Op, batching: Axes, summed: Axes) -> Tensor:
    labels = [[f"{side}{axis}" for axis in range(tensor.rank)] for side, tensor in zip("lr", op.tensors, strict=True)]
    left, right = op.tensors
    for own, other in zip((*batching[0], *summed[0]), (*batching[1], *summed[1]), strict=True):
        if left.shape[own] != right.shape[other]:
            raise Refusal(f"it cannot multiply {list(left.shape)} by {list(right.shape)}. Check the shapes in --shape.")
        labels[1][other] = labels[0][own]
    lengths = dict(zip([*labels[0], *labels[1]], [*left.shape, *right.shape], strict=True))
    free = [label for label in lengths if (label in labels[0]) != (label in labels[1])]
    result = [*(labels[0][axis] for axis in batching[0]), *free]
    factors = [_factor(op, tensor.along(axes)) for tensor, axes in zip(op.tensors, summed, strict=True)]
    product = einsum(factors[0], labels[0], factors[1], labels[1], result)
    return Plain(_total(op, product), tuple(lengths[label] for label in result))


@lowers("convolution", "dynamic_conv")
def convolution(op: Op) -> Operand:
    term = op.term
    padding = term["padding"] if term.name == "convolution" else op.fixed(2)
    image_order = [term["input_batch_dimension"], *term["input_spatial_dimensions"], term["input_feature_dimension"]]
    kernel_order = [
        *term["kernel_spatial_dimensions"],
        term["kernel_input_feature_dimension"],
        term["kernel_output_feature_dimension"],
    ]
    images, kernel = (
        _factor(op, transpose(tensor.full, order))
        for tensor, order in zip(op.tensors, (image_order, kernel_order), strict=False)
    )
    spread: Tensor = Plain(images)
    weights: Tensor = Plain(kernel)
    slides = []
    for axis in range(images.rank - 2):
        # Cells between the cells, and margins that take cells away. The other margins are the windows' own.
        before, after = padding[2 * axis : 2 * axis + 2]
        amounts = 0, 0, term["lhs_dilation"][axis] - 1
        if min(before, after) < 0:
            amounts, before, after = (before, after, amounts[2]), 0, 0
        spread = padded(spread, axis + 1, amounts, Plain(known(0, images.dtype)), term.path)
        weights = reversed_along(weights, axis) if term["window_reversal"][axis] else weights
        size, stride, dilation = (
            weights.length(axis, "slides"),
            term["window_strides"][axis],
            term["rhs_dilation"][axis],
        )
        slides.append(Slide(0, size, stride, dilation, before, after))

    groups, filters, depth = term["batch_group_count"], weights.length(-1, "slides"), weights.shape[-2]
    rows = sizes.divide(spread.shape[0], groups)
    if rows is None or filters % groups or depth * term["feature_group_count"] != spread.shape[-1]:
        raise Refusal(
            f"its kernel {list(kernel.shape)} does not fit {list(images.shape)}. Check the shapes in --shape."
        )
    results = [
        _convolved(
            spread.sliced(0, rows * group, rows * (group + 1)).full,
            weights.sliced(weights.rank - 1, filters // groups * group, filters // groups * (group + 1)).full,
            slides,
            term.path,
        )
        for group in range(groups)
    ]
    places = [term["output_batch_dimension"], *term["output_spatial_dimensions"], term["output_feature_dimension"]]
    return transpose(_total(op, concat(results, -1)), [places.index(axis) for axis in range(len(places))])


def _convolved(images: Operand, kernel: Operand, slides: Sequence[Slide], origin: str) -> Operand:
    """The slides have no lengths yet: a window of one cell moves nothing, so it may also run along a list."""
    is_still = all(each[1:3] == (1, 1) and not each.before + each.after for each in slides)
    if is_still and kernel.shape[-2] == images.shape[-1]:
        others = [str(axis) for axis in range(images.rank - 1)]
        return einsum(images, [*others, "k"], reshape(kernel, kernel.shape[-2:]), "kf", [*others, "f"])
    if len(slides) == 1 and not isinstance(images.shape[1], int):
        return _along_list(images, kernel, slides[0], origin)
    whole = [each._replace(length=Plain(images).length(axis, "slides a window")) for axis, each in enumerate(slides, 1)]
    return convolved(images, kernel, whole)


def _along_list(images: Operand, kernel: Operand, slide: Slide, origin: str) -> Operand:
    """For a list of open length: each tap of the kernel on the list shifted by so much."""
    _, depth, filters = lengths_of(kernel, range(3))
    groups, products = lengths_of(images, [2])[0] // depth, []
    if filters % groups:
        raise Refusal(f"its kernel {list(kernel.shape)} does not fit {list(images.shape)}. Export the model again.")
    for tap, cells in enumerate(taps(Plain(images), 1, slide, known(0, images.dtype), origin)):
        weights = reshape(take(kernel, 0, tap), [depth, groups, filters // groups])
        product = einsum(reshape(cells, [*cells.shape[:2], groups, depth]), "rwgk", weights, "kgf", "rwgf")
        products.append(reshape(product, [*cells.shape[:2], filters]))
    return reduce(add, products)
