"""What the specification demands of each op's types and attributes, as far as the lowerings rely on it.

So an exception in a lowering is never the module's fault. Sizes are left to the lowerings, as many are open here.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2rank.hir.dtypes import FLOATS, INTEGERS, numpy_dtype
from tf2rank.importer.stablehlo.module import DamagedModule, Operation, Region, Type, Variable
from tf2rank.importer.stablehlo.terms import Body
from tf2rank.ir.graphs import postorder

_Types = Sequence[Type]
_Rule = Callable[[_Types, _Types, Any], bool]  # of the operands, the results and the attributes


def require(holds: bool, name: str) -> None:
    if not holds:
        raise DamagedModule(f"the operands, results or attributes of a {name[:80]} do not fit together")


def _alike(first: Type, second: Type) -> bool:
    if first.dtype != second.dtype or first.shape is None or second.shape is None:
        return first.dtype == second.dtype and first.shape == second.shape
    pairs = zip(first.shape, second.shape, strict=False)
    return first.rank == second.rank and all(None in pair or pair[0] == pair[1] for pair in pairs)


def require_same_types(given: _Types, declared: _Types) -> None:
    """A type of another dialect stands for any."""
    pairs = zip(given, declared, strict=False)
    if len(given) != len(declared) or not all(a == b or _alike(a, b) or b.dtype == "unknown" for a, b in pairs):
        raise DamagedModule("the values that a function, a branch or a loop gets or gives are not of its types")


def require_arguments(given: _Types, variables: Sequence[Variable]) -> None:
    require_same_types(given, [variable.type for variable in variables])


def are_index_lists(types: _Types) -> bool:
    return all(each.dtype in INTEGERS and each.shape is not None and None not in each.shape for each in types)


def _reads_only(body: Body, dtypes: Sequence[str]) -> bool:
    parameters = (term for term in postorder(body, skip=lambda term: not term.is_open) if term.name == "parameter")
    return all(dtypes[term["index"] : term["index"] + 1] == [term.dtype] for term in parameters)


def is_body_of(body: Body, results: _Types) -> bool:
    dtypes = [each.dtype for each in results]
    return bool(dtypes) and [term.dtype for term in body] == dtypes and _reads_only(body, dtypes * 2)


def is_comparator(body: Body, operands: _Types) -> bool:
    dtypes = [each.dtype for each in operands for _ in range(2)]
    return [term.dtype for term in body] == ["bool"] and _reads_only(body, dtypes)


def _axes(axes: Iterable[int], rank: int) -> bool:
    listed = list(axes)
    return len(set(listed)) == len(listed) and all(0 <= axis < rank for axis in listed)


def _lengths(attributes: Any, names: str, count: int, least: int | None = None) -> bool:
    lists = [attributes[name] for name in names.split()]
    return all(len(each) == count and (least is None or min(each, default=least) >= least) for each in lists)


def _lists(types: _Types, length: int) -> bool:
    return all(each.dtype in INTEGERS and each.shape == (length,) for each in types)


def _scalars(types: _Types, dtypes: Iterable[str] = INTEGERS) -> bool:
    return all(each.shape == () and each.dtype in dtypes for each in types)


def _same(*types: Type) -> bool:
    """In dtype and rank."""
    return len({(each.dtype, each.rank) for each in types}) == 1


def _is_static(result: Type) -> bool:
    return None not in (result.shape or ())


def _cellwise(excluded: Iterable[str]) -> _Rule:
    return lambda given, results, _: _same(*given, *results) and given[0].dtype not in excluded


def _indexing(operand: Type, indices: Type, windows: Type, vector_axis: int, *lists: Sequence[int]) -> bool:
    window_places, dropped, indexed, batching, indices_batching = lists
    count_rank = indices.rank - (vector_axis < indices.rank)
    return (
        indices.dtype in INTEGERS
        and 0 <= vector_axis <= indices.rank
        and windows.rank == count_rank + len(window_places)
        and operand.rank == len(window_places) + len(dropped) + len(batching)
        and _axes(window_places, windows.rank)
        and list(window_places) == sorted(window_places)
        and _axes([*dropped, *batching], operand.rank)
        and _axes([*indexed, *batching], operand.rank)
        and _axes([*indices_batching, vector_axis], indices.rank + 1)
        and _axes(indices_batching, indices.rank)
        and len(batching) == len(indices_batching)
    )


def _gather(given: _Types, results: _Types, a: Any) -> bool:
    names = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims"
    has_sizes = _lists(given[2:], given[0].rank) if given[2:] else _lengths(a, "slice_sizes", given[0].rank, 0)
    return has_sizes and _indexing(given[0], given[1], results[0], a["index_vector_dim"], *map(a.get, names.split()))


def _scatter(given: _Types, results: _Types, a: Any) -> bool:
    names = (
        "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims "
        "scatter_indices_batching_dims"
    )
    count = len(results)
    if len(given) != 2 * count + 1 or len({each.rank for each in results}) > 1:
        return False
    return all(
        _same(operand, result)
        and updates.dtype == operand.dtype
        and _indexing(operand, given[count], updates, a["index_vector_dim"], *map(a.get, names.split()))
        for operand, updates, result in zip(given, given[count + 1 :], results, strict=False)
    )


def _dot_general(given: _Types, results: _Types, a: Any) -> bool:
    left, right = ([a[f"{side}_{kind}_dimensions"] for kind in ("batching", "contracting")] for side in ("lhs", "rhs"))
    are_axes = _axes([*left[0], *left[1]], given[0].rank) and _axes([*right[0], *right[1]], given[1].rank)
    return are_axes and list(map(len, left)) == list(map(len, right))


def _convolution(given: _Types, results: _Types, a: Any) -> bool:
    rank = given[0].rank
    orders = [
        [a["input_batch_dimension"], a["input_feature_dimension"], *a["input_spatial_dimensions"]],
        [a["kernel_input_feature_dimension"], a["kernel_output_feature_dimension"], *a["kernel_spatial_dimensions"]],
        [a["output_batch_dimension"], a["output_feature_dimension"], *a["output_spatial_dimensions"]],
    ]
    has_padding = are_index_lists(given[2:]) and all(each.shape == (rank - 2, 2) for each in given[2:])
    return (
        given[1].rank == rank
        and all(sorted(order) == list(range(rank)) for order in orders)
        and _lengths(a, "window_strides lhs_dilation rhs_dilation", rank - 2, 1)
        and _lengths(a, "window_reversal", rank - 2)
        and (has_padding if given[2:] else _lengths(a, "padding", 2 * (rank - 2)))
        and 1 <= a["batch_group_count"] <= 1024
        and a["feature_group_count"] >= 1
        and 0 not in (given[1].shape or ())
    )


def _reduction(given: _Types, results: _Types) -> bool:
    count = len(results)
    return len(given) == 2 * count and all(each.shape == () for each in given[count:]) and _same_shape(given[:count])


def _same_shape(types: _Types) -> bool:
    return all(_alike(each._replace(dtype=""), types[0]._replace(dtype="")) for each in types)


def _batch_norm(given: _Types, results: _Types, a: Any) -> bool:
    return (
        _axes([a["feature_index"]], given[0].rank)
        and {each.dtype for each in (*given, *results)} <= {given[0].dtype} & FLOATS
        and all(
            _alike(each, given[0]._replace(shape=(given[0].shape or ())[a["feature_index"] :][:1]))
            for each in given[1:4]
        )
    )


def _broadcast_in_dim(given: _Types, results: _Types, a: Any) -> bool:
    return _axes(a["broadcast_dimensions"], results[0].rank) and _lengths(a, "broadcast_dimensions", given[0].rank)


def _constant(given: _Types, results: _Types, a: Any) -> bool:
    """The cells of a type that Vespa lacks are not read."""
    (dtype, shape), cells = results[0], a["value"]
    if dtype not in {*_WHOLE, *_NOT_WHOLE}:
        return cells is None
    return isinstance(cells, np.ndarray) and (cells.dtype, cells.shape) == (numpy_dtype(dtype), shape)


def _bitcast(given: _Types, results: _Types, _: Any) -> bool:
    bits = [int("".join(filter(str.isdigit, each.dtype.partition("_")[0])) or 1) for each in (given[0], results[0])]
    (_, narrow), (_, wide) = sorted(zip(bits, (given[0], results[0]), strict=True), key=lambda pair: pair[0])
    parts = () if bits[0] == bits[1] else (max(bits) // min(bits),)
    return _same_shape([narrow, wide._replace(shape=(*(wide.shape or ()), *parts))])


def _fft(given: _Types, results: _Types, a: Any) -> bool:
    sides = [each.dtype.startswith("complex") for each in (given[0], results[0])]
    is_typed = sides == [a["fft_type"] != "RFFT", a["fft_type"] != "IRFFT"] and {
        given[0].dtype,
        results[0].dtype,
    }.isdisjoint(_WHOLE)
    return is_typed and a["fft_type"] in ("FFT", "IFFT", "RFFT", "IRFFT") and 0 < len(a["fft_length"]) <= given[0].rank


_WHOLE = {*INTEGERS, "bool"}
_NOT_WHOLE = {*FLOATS, "complex64", "complex128"}
_RELATIONS = ("==", "!=", "<", "<=", ">", ">=")
_ANY = range(1, 1 << 20)

# For each op: how many operands it has, how many results, and what else must hold.
_RULES: dict[str, tuple[int | range, int | range, _Rule]] = {
    "add maximum minimum multiply": (2, 1, _cellwise([])),
    "subtract divide remainder power": (2, 1, _cellwise(["bool"])),
    "negate sign": (1, 1, _cellwise(["bool"])),
    "abs real imag": (1, 1, lambda g, r, a: g[0].dtype != "bool" and g[0].rank == r[0].rank),
    "atan2": (2, 1, _cellwise(_WHOLE)),
    "cbrt ceil cosine exponential exponential_minus_one floor log log_plus_one logistic": (1, 1, _cellwise(_WHOLE)),
    "round_nearest_afz round_nearest_even rsqrt sine sqrt tan tanh": (1, 1, _cellwise(_WHOLE)),
    "and or xor": (2, 1, _cellwise(_NOT_WHOLE)),
    "not": (1, 1, _cellwise(_NOT_WHOLE)),
    "shift_left shift_right_arithmetic shift_right_logical": (2, 1, _cellwise({*_NOT_WHOLE, "bool"})),
    "popcnt count_leading_zeros": (1, 1, _cellwise({*_NOT_WHOLE, "bool"})),
    "convert": (1, 1, lambda g, r, a: g[0].rank == r[0].rank),
    "bitcast_convert": (1, 1, _bitcast),
    "is_finite": (1, 1, lambda g, r, a: g[0].dtype not in _WHOLE and g[0].rank == r[0].rank),
    "complex": (2, 1, lambda g, r, a: _same(*g) and g[0].dtype in FLOATS and r[0].dtype.startswith("complex")),
    "compare": (2, 1, lambda g, r, a: _same(*g) and r[0].dtype == "bool" and a["comparison_direction"] in _RELATIONS),
    "select": (3, 1, lambda g, r, a: _same(*g[1:], *r) and g[0].dtype == "bool" and g[0].rank in (0, r[0].rank)),
    "clamp": (3, 1, lambda g, r, a: all(each.dtype == r[0].dtype and each.rank in (0, r[0].rank) for each in g)),
    "reduce_precision": (
        1,
        1,
        lambda g, r, a: _cellwise(_WHOLE)(g, r, a) and 1 <= a["exponent_bits"] <= 64 and a["mantissa_bits"] >= 0,
    ),
    "constant": (0, 1, _constant),
    "partition_id replica_id": (0, 1, lambda g, r, a: _scalars(r)),
    "iota": (0, 1, lambda g, r, a: _is_static(r[0]) and _axes([a["iota_dimension"]], r[0].rank)),
    "dynamic_iota": (1, 1, lambda g, r, a: _lists(g, r[0].rank) and _axes([a["iota_dimension"]], r[0].rank)),
    "get_dimension_size": (
        1,
        1,
        lambda g, r, a: _scalars(r, ["int32", "int64"]) and _axes([a["dimension"]], g[0].rank),
    ),
    "set_dimension_size": (2, 1, lambda g, r, a: _scalars(g[1:]) and _axes([a["dimension"]], g[0].rank)),
    "broadcast": (1, 1, lambda g, r, a: _lengths(a, "broadcast_sizes", r[0].rank - g[0].rank, 0)),
    "broadcast_in_dim": (1, 1, lambda g, r, a: _is_static(r[0]) and _broadcast_in_dim(g, r, a)),
    "dynamic_broadcast_in_dim": (2, 1, lambda g, r, a: _lists(g[1:], r[0].rank) and _broadcast_in_dim(g, r, a)),
    "reshape": (1, 1, lambda g, r, a: _is_static(r[0])),
    "dynamic_reshape": (2, 1, lambda g, r, a: _lists(g[1:], r[0].rank)),
    "transpose": (1, 1, lambda g, r, a: sorted(a["permutation"]) == list(range(g[0].rank))),
    "reverse": (1, 1, lambda g, r, a: _axes(a["dimensions"], g[0].rank)),
    "concatenate": (_ANY, 1, lambda g, r, a: _same(*g, *r) and _axes([a["dimension"]], r[0].rank)),
    "slice": (1, 1, lambda g, r, a: _lengths(a, "start_indices limit_indices strides", g[0].rank)),
    "real_dynamic_slice": (4, 1, lambda g, r, a: _lists(g[1:], g[0].rank)),
    "dynamic_slice": (
        _ANY,
        1,
        lambda g, r, a: _scalars(g[1:]) and len(g) == g[0].rank + 1 and _lengths(a, "slice_sizes", g[0].rank, 0),
    ),
    "dynamic_update_slice": (_ANY, 1, lambda g, r, a: len(g) == g[0].rank + 2 and _same(*g[:2]) and _scalars(g[2:])),
    "pad": (
        2,
        1,
        lambda g, r, a: (
            _scalars(g[1:], [g[0].dtype])
            and _lengths(a, "edge_padding_low edge_padding_high interior_padding", g[0].rank)
        ),
    ),
    "dynamic_pad": (5, 1, lambda g, r, a: _scalars(g[1:2], [g[0].dtype]) and _lists(g[2:], g[0].rank)),
    "gather": (2, 1, _gather),
    "dynamic_gather": (3, 1, _gather),
    "scatter": (_ANY, _ANY, _scatter),
    "dot": (2, 1, lambda g, r, a: {g[0].rank, g[1].rank} <= {1, 2}),
    "dot_general": (2, 1, _dot_general),
    "convolution": (2, 1, _convolution),
    "dynamic_conv": (3, 1, _convolution),
    "reduce": (_ANY, _ANY, lambda g, r, a: _reduction(g, r) and _axes(a["dimensions"], g[0].rank)),
    "reduce_window": (_ANY, _ANY, lambda g, r, a: _reduction(g, r)),
    "select_and_scatter": (3, 1, lambda g, r, a: _same(*g[:2], *r) and _scalars(g[2:], [g[0].dtype])),
    "sort": (_ANY, _ANY, lambda g, r, a: len(g) == len(r) and -g[0].rank <= a["dimension"] < g[0].rank),
    "map": (_ANY, 1, lambda g, r, a: _same_shape([*g, *r])),
    "batch_norm_inference": (5, 1, lambda g, r, a: _batch_norm(g, r, a) and _alike(g[3], g[4])),
    "batch_norm_training": (3, 3, _batch_norm),
    "batch_norm_grad": (5, 3, lambda g, r, a: _batch_norm(g, r, a) and _alike(g[0], g[4])),
    "cholesky": (1, 1, lambda g, r, a: _cellwise(_WHOLE)(g, r, a) and g[0].rank >= 2),
    "triangular_solve": (2, 1, lambda g, r, a: _cellwise(_WHOLE)(g, r, a) and g[0].rank >= 2),
    "fft": (1, 1, _fft),
}
_RULE_OF = {name: rule for names, rule in _RULES.items() for name in names.split()}


def _signatures(name: str, given: list[str], results: list[str]) -> list[tuple[list[str], list[str]]]:
    """The dtypes of the arguments and results of each body."""
    match name:
        case "reduce" | "reduce_window" | "scatter":
            return [(results * 2, results)]
        case "sort":
            return [([dtype for dtype in given for _ in range(2)], ["bool"])]
        case "select_and_scatter":
            return [(results * 2, ["bool"]), (results * 2, results)]
        case "map":
            return [(given, results)]
    return []


def _has_signature(region: Region, signature: tuple[list[str], list[str]]) -> bool:
    found = [[variable.type for variable in side] for side in (region.arguments, region.results)]
    return found == [[Type(dtype, ()) for dtype in side] for side in signature]


def require_well_formed(operation: Operation) -> None:
    name, regions = operation.name, operation.regions
    given, results = ([variable.type for variable in side] for side in (operation.operands, operation.results))
    if name in _RULE_OF:
        *counts, rule = _RULE_OF[name]
        for types, count in zip((given, results), counts, strict=True):
            require(len(types) in (count if isinstance(count, range) else [count]), name)
            require(all(each.shape is not None for each in types), name)
        signatures = _signatures(name, [each.dtype for each in given], [each.dtype for each in results])
        require(len(regions) == len(signatures) and all(map(_has_signature, regions, signatures)), name)
        require(rule(given, results, operation.attributes), name)
    elif name in ("case", "if"):
        is_chosen = len(given) == 1 and _scalars(given, ["int32"] if name == "case" else ["bool"])
        require(is_chosen and (len(regions) == 2 or (name == "case" and bool(regions))), name)
    elif name == "while":
        require(len(regions) == 2 and [each.type for each in regions[0].results] == [Type("bool", ())], name)
    elif name == "get_tuple_element":
        require(len(given) == len(results) == 1, name)
    elif name == "tuple":
        require(results == [Type("tuple")], name)
    elif name == "custom_call":
        require(isinstance(operation.attributes["called_computations"], tuple), name)
    else:
        require(name not in ("func", "return"), name)
