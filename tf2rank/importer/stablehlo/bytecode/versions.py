"""The versions of each op, and their attributes. A version's layout never changes: a new attribute makes a new one.

The file stores an op's attributes without their names, in alphabetical order.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf2rank.importer.stablehlo.module import DamagedModule
from tf2rank.limits import MAX_DIMENSIONS

_PLAIN = (
    "abs add after_all and atan2 bitcast_convert case ceil clamp complex convert count_leading_zeros create_token "
    "divide dynamic_pad dynamic_reshape dynamic_update_slice floor if imag is_finite maximum minimum multiply negate "
    "not optimization_barrier or partition_id popcnt power real real_dynamic_slice remainder replica_id reshape return "
    "round_nearest_afz round_nearest_even select shift_left shift_right_arithmetic shift_right_logical sign subtract "
    "tuple while xor"
)
_APPROXIMATE = "cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh"
_CONVOLUTION = (
    "batch_group_count feature_group_count input_batch_dimension input_feature_dimension input_spatial_dimensions "
    "kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation "
    "output_batch_dimension output_feature_dimension output_spatial_dimensions precision_config rhs_dilation "
    "window_reversal window_strides"
)
_COMPOSITE = "composite_attributes decomposition name version"
_CUSTOM_CALL = (
    "api_version backend_config call_target_name called_computations has_side_effect operand_layouts "
    "output_operand_aliases result_layouts"
)
_DOT = (
    "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions "
    "rhs_contracting_dimensions"
)
_DOT_ALGORITHM = (
    "accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type num_primitive_operations "
    "rhs_component_count rhs_precision_type"
)
_GATHER = "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"
_GATHER_BATCHING = "operand_batching_dims start_indices_batching_dims"
_SCATTER = (
    "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices "
    "update_window_dims"
)
_SCATTER_BATCHING = "input_batching_dims scatter_indices_batching_dims"

# For each op, the attributes of version 1, 2...
_VERSIONS = {
    **{name: [""] for name in _PLAIN.split()},
    **{name: ["", "result_accuracy"] for name in _APPROXIMATE.split()},
    **{f"batch_norm_{kind}": ["epsilon feature_index"] for kind in ("grad", "inference", "training")},
    "broadcast": ["broadcast_sizes"],
    "broadcast_in_dim": ["broadcast_dimensions"],
    "call": ["callee"],
    "cholesky": ["lower"],
    "compare": ["compare_type comparison_direction"],
    "composite": [_COMPOSITE, _COMPOSITE],
    "concatenate": ["dimension"],
    "constant": ["value"],
    "convolution": [f"{_CONVOLUTION} padding"],
    "custom_call": [_CUSTOM_CALL, f"{_CUSTOM_CALL} result_tilings"],
    "dot": ["precision_config"],
    "dot_general": [_DOT, f"{_DOT} {_DOT_ALGORITHM}"],
    "dynamic_broadcast_in_dim": ["broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"],
    "dynamic_conv": [f"{_CONVOLUTION} padding", _CONVOLUTION],
    "dynamic_gather": [_GATHER, f"{_GATHER} {_GATHER_BATCHING}"],
    "dynamic_iota": ["iota_dimension"],
    "dynamic_slice": ["slice_sizes"],
    "fft": ["fft_length fft_type"],
    "func": ["arg_attrs function_type res_attrs sym_name sym_visibility"],
    "gather": [f"{_GATHER} slice_sizes", f"{_GATHER} {_GATHER_BATCHING} slice_sizes"],
    "get_dimension_size": ["dimension"],
    "get_tuple_element": ["index"],
    "iota": ["iota_dimension"],
    "map": ["dimensions"],
    "pad": ["edge_padding_high edge_padding_low interior_padding"],
    "reduce": ["dimensions"],
    "reduce_precision": ["exponent_bits mantissa_bits"],
    "reduce_window": ["base_dilations padding window_dilations window_dimensions window_strides"],
    "reverse": ["dimensions"],
    "scatter": [_SCATTER, f"{_SCATTER} {_SCATTER_BATCHING}"],
    "select_and_scatter": ["padding window_dimensions window_strides"],
    "set_dimension_size": ["dimension"],
    "slice": ["limit_indices start_indices strides"],
    "sort": ["dimension is_stable"],
    "transpose": ["permutation"],
    "triangular_solve": ["left_side lower transpose_a unit_diagonal"],
}

# By the name in the file: the op's own name, and its attributes in stored order.
LAYOUTS = {
    f"vhlo.{name}_v{version}": (name, sorted(attributes.split()))
    for name, versions in _VERSIONS.items()
    for version, attributes in enumerate(versions, start=1)
}

# What the attributes hold that decide an op's result. A tuple is one of integers.
_KINDS: dict[type, str] = {
    int: (
        "batch_group_count dimension exponent_bits feature_group_count feature_index index index_vector_dim "
        "input_batch_dimension input_feature_dimension iota_dimension kernel_input_feature_dimension "
        "kernel_output_feature_dimension mantissa_bits output_batch_dimension output_feature_dimension"
    ),
    tuple: (
        "base_dilations broadcast_dimensions broadcast_sizes collapsed_slice_dims dimensions edge_padding_high "
        "edge_padding_low fft_length input_spatial_dimensions inserted_window_dims interior_padding "
        "kernel_spatial_dimensions lhs_batching_dimensions lhs_contracting_dimensions lhs_dilation limit_indices "
        "offset_dims output_spatial_dimensions padding permutation rhs_batching_dimensions rhs_contracting_dimensions "
        "rhs_dilation scatter_dims_to_operand_dims slice_sizes start_index_map start_indices strides "
        "update_window_dims window_dilations window_dimensions window_reversal window_strides "
        f"{_GATHER_BATCHING} {_SCATTER_BATCHING}"
    ),
    str: ("call_target_name callee compare_type comparison_direction decomposition fft_type name sym_name transpose_a"),
    bool: "left_side lower unit_diagonal",
    float: "epsilon",
    dict: "composite_attributes",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}


def typed_attributes(stored_name: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as the op's newest version has them, each checked to be of its kind."""
    name, own = LAYOUTS[stored_name]
    attributes = dict(stored)
    if name.endswith(("gather", "scatter")):
        attributes |= dict.fromkeys([*_GATHER_BATCHING.split(), *_SCATTER_BATCHING.split()], ())
    for key in own:
        value, kind = stored.get(key), _KIND_OF.get(key)
        if kind is tuple:
            is_list = isinstance(value, np.ndarray) and value.dtype.kind in "ib" and value.size <= 2 * MAX_DIMENSIONS
            value = tuple(map(int, np.ravel(stored[key]))) if is_list else None
        if kind is not None and not isinstance(value, kind):
            raise DamagedModule(f"the attribute {key} of a {name} is missing or of the wrong kind")
        attributes[key] = value
    return attributes
