"""What TensorFlow's kernels demand of their inputs' shapes and values, beyond what its registry says."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from tf2rank.hir.dtypes import numpy_dtype
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known
from tf2rank.importer.tensorflow.registry import Op

# The rank of each input in turn: a number, a span, "N+" for at least N, or "_" for any.
_RANKS = {
    "AvgPool DepthToSpace ExtractImagePatches LRN MaxPool SpaceToDepth": "4",
    "AvgPool3D ExtractVolumePatches MaxPool3D": "5",
    "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatrixSolve MatrixTriangularSolve": "2+ 2+",
    "BatchToSpace SpaceToBatch": "4 2",
    "BatchToSpaceND SpaceToBatchND": "1+ 1 2",
    "BiasAdd BiasAddV1": "2+ 1",
    "BiasAddGrad Cholesky MatrixDeterminant MatrixInverse": "2+",
    "BlockLSTM BlockLSTMV2": "0 3 2 2 2 1 1 1 1",
    "BroadcastArgs BroadcastGradientArgs ListDiff": "1 1",
    "BroadcastTo Tile Transpose ConjugateTranspose ReverseV2 Reverse": "_ 1",
    "Conv": "3+ 4-5",
    "Conv2D": "4+ 4",
    "Conv2DBackpropInput": "1 4 4",
    "Conv3D": "5+ 5",
    "Conv3DBackpropInputV2": "1 5 5",
    "Cross": "1+ 1+",
    "CudnnRNNV3": "3 3 _ 1 1",
    "Cumsum Cumprod CumulativeLogsumexp NthElement TopKV2": "1+ 0",
    "DepthwiseConv2dNative": "4 4",
    "Diag DiagPart LogSoftmax MatrixDiag Softmax TopK Unpack ArgMax ArgMin Gather GatherV2": "1+",
    "Fill": "0-1 0-1",
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": "4-5 1 1 1 1",
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3": "4-5 4-5 1 1 1",
    "GatherNd": "1+ 1+",
    "GRUBlockCell": "2 2 2 2 1 1",
    "InTopK InTopKV2 SparseSoftmaxCrossEntropyWithLogits": "2 1",
    "InvertPermutation StringSplit Unique UniqueWithCounts": "1",
    "LinSpace Range": "0 0 0",
    "LowerBound UpperBound MatMul SparseMatMul": "2 2",
    "LSTMBlockCell": "2 2 2 2 1 1 1 1",
    "MatrixBandPart": "2+ 0 0",
    "MatrixDiagPart": "2+",
    "MatrixDiagPartV2 MatrixDiagPartV3": "2+ 0-1 0",
    "MatrixDiagV2 MatrixDiagV3": "1+ 0-1 0 0 0",
    "MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3": "2+ 1+ 0-1",
    "MaxPoolV2": "4 1 1",
    "MirrorPad Pad PadV2": "_ 2 0",
    "OneHot": "_ 0 0 0",
    "ParseExampleV2": "0-1 0-1 1 1 1",
    "ParseSequenceExampleV2": "0-1 0-1 1 1 1 1 1 1 1",
    "RaggedRange": "0-1 0-1 0-1",
    "RegexFullMatch": "_ 0",
    "RegexReplace": "_ 0 0",
    "Reshape Sum Prod Mean Max Min All Any EuclideanNorm ReduceJoin": "_ 0-1",
    "ResizeBilinear ResizeNearestNeighbor": "4 1",
    "ReverseSequence": "2+ 1",
    "Roll": "1+ 0-1 0-1",
    "ScatterNd": "1+ 1+ 1",
    "ScatterNdNonAliasingAdd TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin": "1+ 1+ _",
    "SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd": "1+ 1",
    "SimpleMLInferenceOp SimpleMLInferenceOpWithHandle SimpleMLInferenceLeafIndexOpWithHandle": "2 2 2",
    "Slice": "_ 1 1",
    "SparseBincount SparseCountSparseOutput SparseReorder SparseReduceSum SparseReduceMax": "2 1 1",
    "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseReshape": "2 1 1",
    "SparseFillEmptyRows": "2 1 1 0",
    "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN": "1+ 1 1",
    "SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments": "1+ 1 1 0",
    "SparseSlice": "2 1 1 1 1",
    "SparseTensorDenseMatMul": "2 1 1 2",
    "SparseToDense": "0-2 1 0-1 0",
    "Split": "0 1+",
    "SplitV": "1+ 1",
    "StridedSlice": "_ 1 1 1",
    "StridedSliceGrad": "1 1 1 1",
    "StringNGrams": "1 1",
    "StringSplitV2": "1 0",
    "TensorArrayV3": "0",
    "TensorArrayScatterV3 TensorScatterUpdate": "_ 1+ _",
    "TensorListFromTensor TensorListScatter TensorListScatterV2 TensorListSplit": "1+",
    "TensorListReserve": "0-1 0",
    "UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd": "_ _ 0",
}
_RANKS_OF = {op: ranks.split() for ops, ranks in _RANKS.items() for op in ops.split()}

_Rule: TypeAlias = Callable[[Op], Iterator[str]]
_RULES: dict[str, list[_Rule]] = {}


def shape_faults(op: Op) -> Iterator[str]:
    """For a node whose attributes and dtypes are sound. Only the first fault is sure to be well-founded."""
    for index, ranks in enumerate(_RANKS_OF.get(op.type, [])[: len(op.inputs)]):
        low, _, high = ranks.rstrip("+").partition("-")
        if (shape := _shape(op, index)) is None or ranks == "_":
            continue
        if len(shape) < int(low) or (not ranks.endswith("+") and len(shape) > int(high or low)):
            wanted = ranks.replace("+", " or more").replace("-", " to ")
            yield f"its input {index} has the shape {list(shape)}, and the op takes one of rank {wanted}"
    for rule in _RULES.get(op.type, ()):
        yield from rule(op)


def _rule(*op_types: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        for op_type in op_types:
            _RULES.setdefault(op_type, []).append(rule)
        return rule

    return register


def _shape(op: Op, index: int) -> tuple[Length, ...] | None:
    shape: tuple[Length, ...] | None = getattr(op.inputs[index], "shape", None)
    return shape


def _numbers(op: Op, index: int) -> list[int]:
    """Those of an input's cells that are known."""
    value = op.inputs[index]
    cells = value.array.ravel().tolist() if isinstance(value, Known) else []
    return [cell for cell in cells if isinstance(cell, int)]


def _cell_count(op: Op, index: int) -> int | None:
    shape = _shape(op, index)
    sizes = [size for size in shape or () if isinstance(size, int)]
    return math.prod(sizes) if shape is not None and len(sizes) == len(shape) else None


def _count_fault(op: Op, index: int, wanted: int | None) -> Iterator[str]:
    if wanted is not None and (count := _cell_count(op, index)) not in (None, wanted):
        yield f"its input {index} has {count} cells, and the op takes {wanted}"


def _rank(op: Op, index: int) -> int | None:
    return None if (shape := _shape(op, index)) is None else len(shape)


@_rule("Const", "HostConst")
def _constant(op: Op) -> Iterator[str]:
    dtype, cells = op.attrs["dtype"], op.attrs["value"]
    is_plain = dtype.startswith(("float", "int", "uint", "bool", "string"))
    if is_plain and dtype != cells.dtype.name and cells.dtype != numpy_dtype(dtype):
        yield f"its value is no {dtype} tensor"


@_rule("Cast")
def _cast(op: Op) -> Iterator[str]:
    if (op.attrs["SrcT"] == "string") != (op.attrs["DstT"] == "string"):
        yield "it casts between strings and numbers"


@_rule("TensorArrayScatterV3", "TensorListScatterIntoExistingList", "TensorListScatter", "TensorListScatterV2")
def _scatter_into_list(op: Op) -> Iterator[str]:
    values, positions = {"TensorArrayScatterV3": (2, 1), "TensorListScatterIntoExistingList": (1, 2)}.get(
        op.type, (0, 1)
    )
    if (shape := _shape(op, values)) and isinstance(shape[0], int):
        yield from _count_fault(op, positions, shape[0])


@_rule("StridedSlice", "StridedSliceGrad")
def _strided_slice(op: Op) -> Iterator[str]:
    for index in (2, 3):
        yield from _count_fault(op, index, _cell_count(op, 1))
    if 0 in _numbers(op, 3):
        yield "one of its strides is 0"


@_rule("Slice")
def _slice(op: Op) -> Iterator[str]:
    for index in (1, 2):
        yield from _count_fault(op, index, _rank(op, 0))


@_rule("Pad", "PadV2", "MirrorPad")
def _pad(op: Op) -> Iterator[str]:
    yield from _count_fault(op, 1, None if (rank := _rank(op, 0)) is None else 2 * rank)
    yield from _negative(op, 1)


@_rule("OneHot", "Bincount", "DenseBincount")
def _size_in_second_input(op: Op) -> Iterator[str]:
    yield from _negative(op, 1)


@_rule("RaggedBincount", "SparseBincount")
def _size_before_weights(op: Op) -> Iterator[str]:
    yield from _negative(op, len(op.inputs) - 2)


def _negative(op: Op, index: int) -> Iterator[str]:
    if min(_numbers(op, index), default=0) < 0:
        yield f"its input {index} is a size, and is negative"


@_rule("BatchToSpaceND", "SpaceToBatchND")
def _blocks(op: Op) -> Iterator[str]:
    blocks = _numbers(op, 1)
    if min(blocks, default=1) < 1 or len(blocks) >= (_rank(op, 0) or math.inf):
        yield f"its blocks {blocks} do not fit its input"
    yield from _count_fault(op, 2, 2 * len(blocks) or None)
    yield from _negative(op, 2)


@_rule("Conv", "Conv2D", "Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNative")
def _convolution(op: Op) -> Iterator[str]:
    if (kernel := _shape(op, 1)) is None:
        return
    if 0 in kernel:
        yield "its kernel has no cells"
    explicit = op.attrs["padding"] == b"EXPLICIT"
    for name, count in {"strides": 1, "dilations": 1, "explicit_paddings": 2 * explicit}.items():
        given = op.attrs.get(name, [])
        if len(given) != count * len(kernel) and (given or name != "dilations"):
            yield f"its attribute {name!r} has {len(given)} numbers, and the op takes {count * len(kernel)}"


@_rule("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D")
def _pool(op: Op) -> Iterator[str]:
    for name in ("ksize", "strides"):
        if _rank(op, 0) not in (None, len(op.attrs[name])):
            yield f"its attribute {name!r} has {len(op.attrs[name])} numbers for a tensor of rank {_rank(op, 0)}"


@_rule("InitializeTable", "InitializeTableV2")
@_rule("LookupTableImport", "LookupTableImportV2", "LookupTableInsert", "LookupTableInsertV2")
def _table_contents(op: Op) -> Iterator[str]:
    keys, values = _shape(op, 1), _shape(op, 2)
    if keys is not None and values is not None and (keys[:1] != values[:1] or len(values) < len(keys) > 2):
        yield f"its keys have the shape {list(keys)}, and its values {list(values)}"
    yield from _table_dtypes(op)


@_rule("LookupTableFind", "LookupTableFindV2")
def _table_dtypes(op: Op) -> Iterator[str]:
    for value, role in zip(op.inputs[1:], ("key", "value"), strict=True):
        wanted = getattr(op.inputs[0], f"{role}_dtype", None)
        if isinstance(value, Known | Computed) and wanted not in (None, value.dtype):
            yield f"it has {value.dtype} {role}s, and its table {wanted} ones"


@_rule("ParseExampleV2")
def _example(op: Op) -> Iterator[str]:
    for index, name in enumerate(("sparse_types", "Tdense", "ragged_value_types"), start=2):
        yield from _count_fault(op, index, len(op.attrs[name]))
    yield from _defaults(op, "Tdense", "dense_shapes")


@_rule("ParseSequenceExampleV2")
def _sequence_example(op: Op) -> Iterator[str]:
    kinds = ["context_sparse_types", "Tcontext_dense", "context_ragged_value_types", "feature_list_sparse_types"]
    kinds += ["feature_list_dense_types", "feature_list_ragged_value_types", "feature_list_dense_types"]
    for index, name in enumerate(kinds, start=2):
        yield from _count_fault(op, index, len(op.attrs[name]))
    yield from _shape_for_each(op, "feature_list_dense_types", "feature_list_dense_shapes")
    yield from _defaults(op, "Tcontext_dense", "context_dense_shapes")


@_rule("ParseExample", "ParseSingleExample")
def _old_example(op: Op) -> Iterator[str]:
    sparse = op.attrs["Nsparse"] if op.type == "ParseExample" else len(op.attrs["sparse_keys"])
    dense = op.attrs["Ndense"] if op.type == "ParseExample" else len(op.attrs["dense_keys"])
    if (sparse, dense) != (len(op.attrs["sparse_types"]), len(op.attrs["Tdense"])):
        yield "it does not have one dtype for each key"
    for index in range(2, 2 + sparse + dense) if op.type == "ParseExample" else ():
        yield from _count_fault(op, index, 1)
    yield from _defaults(op, "Tdense", "dense_shapes")


def _shape_for_each(op: Op, dtypes: str, shapes: str) -> Iterator[str]:
    if len(op.attrs[dtypes]) != len(op.attrs[shapes]) or None in op.attrs[shapes]:
        yield f"its attribute {shapes!r} does not have one shape for each of {dtypes!r}"


def _defaults(op: Op, dtypes: str, shapes: str) -> Iterator[str]:
    """The last inputs. One that pads a list is a single value, and one that is empty makes its feature required."""
    yield from _shape_for_each(op, dtypes, shapes)
    for index, shape in enumerate(op.attrs[shapes], start=len(op.inputs) - len(op.attrs[shapes])):
        if None in shape or _cell_count(op, index):
            yield from _count_fault(op, index, 1 if None in shape else math.prod(shape))


@_rule("SimpleMLInferenceOp", "SimpleMLInferenceOpWithHandle", "SimpleMLInferenceLeafIndexOpWithHandle")
def _forest(op: Op) -> Iterator[str]:
    """These ops come from another library, so TensorFlow's registry does not know them."""
    if len(op.inputs) != (count := 6 + op.type.endswith("WithHandle")):
        yield f"it has {len(op.inputs)} inputs, and the op takes {count}"
