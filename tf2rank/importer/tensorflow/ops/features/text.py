"""Ops on strings, and Bucketize. The encoder runs them, except that Vespa can bucketize too."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir.axes import RowPart, parts_of
from tf2rank.hir.builders.broadcasting import align
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.layout import as_computed, settled
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.reshaping import axis_number, expand_dims
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Operand, Value
from tf2rank.importer.tensorflow.list_pairs import entries_of
from tf2rank.importer.tensorflow.ops.features.entries import segments_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowSplits,
    along_entries,
    as_list,
    as_step,
    ragged_components,
    side_along,
    sparse_components,
)
from tf2rank.ir import build
from tf2rank.ir.nodes import If, Node, Number
from tf2rank.lowering.pointwise import in_encoder
from tf2rank.lowering.recover import constant_step, exact_step, step_of


def pointwise(step_op: str, *values: Operand, **options: Any) -> Operand:
    nodes, axes = align(values)
    nodes = [to_last_bit(node, value.dtype, with_sign_of_zero=True) for node, value in zip(nodes, values, strict=True)]
    node = in_encoder(step_op, nodes, [value.dtype for value in values], **options)
    return settled(Computed(node, axes, node.step.dtype))


# Each op's step, and the attribute behind each of the step's options.
_POINTWISE: dict[str, tuple[str, dict[str, str]]] = {
    "StringLower": ("lower", {"encoding": "encoding"}),
    "StringUpper": ("upper", {"encoding": "encoding"}),
    "StringStrip": ("strip", {}),
    "DecodeBase64": ("decode_base64", {}),
    "EncodeBase64": ("encode_base64", {"pad": "pad"}),
    "StringLength": ("length", {"unit": "unit"}),
    "StringJoin": ("join", {"separator": "separator"}),
    "StringToNumber": ("to_number", {"dtype": "out_type"}),
    "StaticRegexReplace": ("regex_replace", {name: name for name in ("pattern", "rewrite", "replace_global")}),
    "StaticRegexFullMatch": ("regex_full_match", {"pattern": "pattern"}),
    "StringToHashBucket": ("hash_legacy", {"buckets": "num_buckets"}),
    "StringToHashBucketFast": ("hash_fast", {"buckets": "num_buckets"}),
    "StringToHashBucketStrong": ("hash_strong", {"buckets": "num_buckets", "key": "key"}),
    "AsString": ("as_string", {"pad_to": "width"} | {n: n for n in ("precision", "scientific", "shortest", "fill")}),
}


@lowers(*_POINTWISE)
def of_each_string(op: Op) -> Value:
    step_op, options = _POINTWISE[op.type]
    return pointwise(step_op, *op.operands, **{option: op.attrs[name] for option, name in options.items()})


@lowers("RegexReplace")
def regex_replace(op: Op) -> Value:
    pattern, rewrite = op.array(1).item(), op.array(2).item()
    return pointwise(
        "regex_replace", op[0], pattern=pattern, rewrite=rewrite, replace_global=op.attrs["replace_global"]
    )


@lowers("RegexFullMatch")
def regex_full_match(op: Op) -> Value:
    return pointwise("regex_full_match", op[0], pattern=op.array(1).item())


@lowers("Substr")
def substring(op: Op) -> Value:
    return pointwise("substring", op[0], position=op.integer(1), length=op.integer(2), unit=op.attrs["unit"])


@lowers("ReduceJoin")
def reduce_join(op: Op) -> Value:
    """The axis that is named last varies fastest."""
    value = op[0]
    axes = [axis_number(axis, value.rank) for axis in op.integers(1)]
    for axis in reversed(axes):
        pieces = [take(value, axis, index) for index in range(fixed_length(value, axis, "joins strings"))]
        value = expand_dims(pointwise("join", *pieces, separator=op.attrs["separator"]), axis)
    for axis in [] if op.attrs["keep_dims"] else sorted(axes, reverse=True):
        value = take(value, axis, 0)
    return value


def _pieces(op: Op, step_op: str, **options: Any) -> tuple[Encoded, Computed]:
    """A list for each string, of which each row must have one."""
    text = as_computed(op[0])
    if text.rank != 1 or not all(isinstance(part, RowPart) for part in parts_of(text.axes)):
        raise Refusal("it splits several strings in each row, which gives a list of lists. Join them first.")
    return Encoded(steps.make(step_op, step_of(text.node, "string", {}), **options), {}, text.node.side), text


@lowers("StringSplit")
def split_any(op: Op) -> Outputs:
    items, text = _pieces(op, "split_any", delimiters=op.array(1).item(), skip_empty=op.attrs["skip_empty"])
    return sparse_components(items, text.axes)


@lowers("StringSplitV2")
def split(op: Op) -> Outputs:
    items, text = _pieces(op, "split", separator=op.array(1).item(), max_split=op.attrs["maxsplit"])
    return sparse_components(items, text.axes)


@lowers("DecodeCSV")
def decode_csv(op: Op) -> Outputs:
    lines, defaults = as_computed(op[0]), op.operands[1:]
    if not all(isinstance(part, RowPart) for part in parts_of(lines.axes)):
        raise Refusal("it decodes several lines in each row. Give it one line for each.")
    chosen = list(op.attrs["select_cols"]) or list(range(len(defaults)))
    options = {"delimiter": op.attrs["field_delim"], "quotes": op.attrs["use_quote_delim"]}
    line = step_of(lines.node, "string", {})
    fields = steps.make("csv_fields", line, count=chosen[-1] + 1, exactly=not op.attrs["select_cols"], **options)
    columns = []
    for index, (number, default) in enumerate(zip(chosen, defaults, strict=True), start=1):
        text = steps.make("take", fields, indices=np.array([number]))
        tests = [
            steps.make("not_equal", text, constant_step(absent, "string")) for absent in (b"", op.attrs["na_value"])
        ]
        is_given = steps.make("logical_and", *tests)
        if not op.array(index).size:
            text = steps.make("require", text, is_given, message=f"field {number} of a line of CSV is required")
        if default.dtype != "string":
            digits = (
                steps.make("select", is_given, text, constant_step(b"0", "string")) if op.array(index).size else text
            )
            text = steps.make("to_number", digits, dtype=default.dtype)
        if op.array(index).size:
            text = steps.make("select", is_given, text, constant_step(op.array(index), default.dtype))
        columns.append(Computed(Encoded(text, {}, lines.node.side), lines.axes, default.dtype))
    return columns


def _unicode_options(op: Op, encoding: str) -> dict[str, Any]:
    if op.attrs[encoding].upper() not in (b"UTF-8", b"UTF8"):
        raise Refusal("it works on text that is not UTF-8. Transcode it before the model.")
    return {"errors": op.attrs["errors"], "replacement": op.attrs["replacement_char"]}


@lowers("UnicodeDecode")
def decode(op: Op) -> Outputs:
    control = op.attrs["replace_control_characters"]
    items, text = _pieces(op, "code_points", replace_control=control, **_unicode_options(op, "input_encoding"))
    return ragged_components(items, text.axes[0])[::-1]


@lowers_on(Value, "UnicodeEncode")
def encode(op: Op) -> Value | None:
    """One string for each row of code points, or for each single one."""
    if not isinstance(op.inputs[0], Computed):
        return None
    letters, splits = pointwise("from_code_point", op[0], **_unicode_options(op, "output_encoding")), op.inputs[1]
    if not isinstance(splits, RowSplits):
        return None
    return letters if splits.rows == as_computed(letters).axes[0] else _joined(op, letters, splits, b"")


def _of_each_row(op: Op, splits: RowSplits, items: Operand, make: Callable[[Step], Step]) -> Encoded:
    entries = entries_of(op, items, splits)
    values = along_entries(items, entries)
    step, side = as_step(values, entries, splits.rows), side_along(values, entries.slots, entries.mask)
    return Encoded(make(as_list(step)), {}, side)


def _joined(op: Op, items: Operand, splits: RowSplits, separator: bytes) -> Computed:
    node = _of_each_row(op, splits, items, lambda step: steps.make("reduce_join", step, separator=separator))
    return Computed(node, (splits.rows,), "string")


@lowers_on(Value, "UnsortedSegmentJoin")
def segment_join(op: Op) -> Value | None:
    segments = segments_of(op.inputs[1])
    if not isinstance(segments, Coordinates):
        return None
    return _joined(op, op[0], RowSplits(segments.entries, segments.columns[0]), op.attrs["separator"])


@lowers_on(RowSplits, "StringNGrams")
def ngrams(op: Op) -> Outputs:
    splits, attrs = op.special(1, RowSplits), op.attrs
    options = {name: attrs[name] for name in ("separator", "left_pad", "right_pad", "pad_width")}
    options |= {"widths": attrs["ngram_widths"], "preserve_short": attrs["preserve_short_sequences"]}
    return ragged_components(
        _of_each_row(op, splits, op[0], lambda step: steps.make("ngrams", step, **options)), splits.rows
    )


@lowers("Bucketize")
def bucketize(op: Op) -> Value:
    value = as_computed(op[0])
    boundaries = np.array(op.attrs["boundaries"], np.float32)
    number = to_last_bit(value.node, value.dtype)
    if not value.dtype.startswith("float"):  # TensorFlow compares an integer with the boundaries as a float
        number = as_computed(op.run("Cast", value, DstT="float32")).node
    node = build.cast(build.cellwise(lambda x: _bucket(x, boundaries.tolist(), 0), number), "double")
    step = exact_step(value.node, value.dtype)
    if step is not None and node.type.dimensions == value.node.type.dimensions and not isinstance(node, Number):
        node = Encoded(steps.make("bucketize", step, boundaries=boundaries), node.type.indexed, value.node.side, node)
    return Computed(node, value.axes, "int32")


def _bucket(x: Node, boundaries: list[float], first: int) -> Node:
    """A binary search. NaN is below no boundary, so it lands in the last bucket, as in TensorFlow."""
    if not boundaries:
        return Number(first)
    middle = len(boundaries) // 2
    below, above = _bucket(x, boundaries[:middle], first), _bucket(x, boundaries[middle + 1 :], first + middle + 1)
    return If(x < boundaries[middle], below, above)
