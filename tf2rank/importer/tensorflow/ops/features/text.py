"""Ops on strings, and Bucketize. The encoder runs them, except that Vespa can bucketize too."""

from typing import Any

import numpy as np

from tf2rank.encoding import steps
from tf2rank.hir import scalars
from tf2rank.hir.assumptions import identify
from tf2rank.hir.axes import Filter, parts_of, sequence_of
from tf2rank.hir.builders import ragged
from tf2rank.hir.builders.elementwise import apply, both, compare, select
from tf2rank.hir.builders.layout import as_computed, plain_axes
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.ragged import Lists
from tf2rank.hir.builders.reshaping import axis_number, expand_dims, reshape
from tf2rank.hir.builders.scattering import grouped
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import sparse_parts


def pointwise(step_op: str, *values: Operand, **options: Any) -> Operand:
    return apply(step_op, values, **options)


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
    operands = [_harmless_where_dropped(op[0])] if op.type == "StringToNumber" else op.operands
    return pointwise(step_op, *operands, **{option: op.attrs[name] for option, name in options.items()})


def _harmless_where_dropped(text: Operand) -> Operand:
    """The encoder works on all of a list's items, also on the blanks that a filter is there to drop."""
    if not isinstance(text, Computed):
        return text
    if not any(isinstance(part, Filter) for part in parts_of(text.axes)):
        return text
    return select(compare("==", pointwise("strip", text), known(b"", "string")), known(b"0", "string"), text)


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


def _as_sparse(lists: Lists) -> Outputs:
    return sparse_parts(lists, [lists.outer])


@lowers("StringSplit")
def split_any(op: Op) -> Outputs:
    return _as_sparse(
        ragged.pieces("split_any", op[0], delimiters=op.array(1).item(), skip_empty=op.attrs["skip_empty"])
    )


@lowers("StringSplitV2")
def split(op: Op) -> Outputs:
    return _as_sparse(ragged.pieces("split", op[0], separator=op.array(1).item(), max_split=op.attrs["maxsplit"]))


@lowers("DecodeCSV")
def decode_csv(op: Op) -> Outputs:
    lines, defaults = as_computed(op[0]), op.operands[1:]
    if lines.node.type.dimensions:
        raise Refusal("it decodes several lines in each row. Give it one line for each.")
    chosen = list(op.attrs["select_cols"]) or list(range(len(defaults)))
    options = {"delimiter": op.attrs["field_delim"], "quotes": op.attrs["use_quote_delim"]}
    options |= {"count": chosen[-1] + 1, "exactly": not op.attrs["select_cols"]}
    node = ragged.transform("csv_fields", [(lines.node, "string", False)], **options)
    fields = Computed(node, (*lines.axes, *plain_axes([chosen[-1] + 1])), "string")
    columns = []
    for number, default in zip(chosen, defaults, strict=True):
        text = take(fields, -1, number)
        is_given = both(*(compare("!=", text, known(absent, "string")) for absent in (b"", op.attrs["na_value"])))
        if is_required := 0 in default.shape:
            text = pointwise("require", text, is_given, message=f"field {number} of a line of CSV is required")
        if default.dtype != "string":
            digits = text if is_required else select(is_given, text, known(b"0", "string"))
            text = pointwise("to_number", digits, dtype=default.dtype)
        columns.append(text if is_required else select(is_given, text, reshape(default, ())))
    return columns


def _unicode_options(op: Op, encoding: str) -> dict[str, Any]:
    if op.attrs[encoding].upper() not in (b"UTF-8", b"UTF8"):
        raise Refusal("it works on text that is not UTF-8. Transcode it before the model.")
    return {"errors": op.attrs["errors"], "replacement": op.attrs["replacement_char"]}


@lowers("UnicodeDecode")
def decode(op: Op) -> Outputs:
    control = op.attrs["replace_control_characters"]
    lists = ragged.pieces("code_points", op[0], replace_control=control, **_unicode_options(op, "input_encoding"))
    return [lists.splits(op.attrs.get("Tsplits", "int64")), lists.values]


@lowers("UnicodeEncode")
def encode(op: Op) -> Value:
    """One string for each row of code points."""
    letters = pointwise("from_code_point", op[0], **_unicode_options(op, "output_encoding"))
    lists = ragged.lists_of(letters, op[1])
    return _joined(lists, b"") if lists.loop.length != 1 else lists.values


def _joined(lists: Lists, separator: bytes) -> Operand:
    joined = ragged.of_each_list("reduce_join", lists, separator=separator)
    assert not isinstance(joined, Lists)
    return joined


@lowers("UnsortedSegmentJoin")
def segment_join(op: Op) -> Value:
    (text,) = grouped([op[0]], op[1], op.lengths(2)[0])
    if text.rank > 2:
        raise Refusal("it joins vectors of strings. Join one string of each item at a time.")
    return _joined(
        Lists.of(sequence_of(text.axes[1], text.node, "string"), text.axes[0], "string"), op.attrs["separator"]
    )


@lowers("StringNGrams")
def ngrams(op: Op) -> Outputs:
    attrs = op.attrs
    options = {name: attrs[name] for name in ("separator", "left_pad", "right_pad", "pad_width")}
    options |= {"widths": attrs["ngram_widths"], "preserve_short": attrs["preserve_short_sequences"]}
    tokens = ragged.lists_of(op[0], op[1])
    found = ragged.of_each_list("ngrams", tokens, **options)
    assert isinstance(found, Lists)
    if isinstance(count := tokens.loop.length, int):  # equally many tokens give equally many n-grams
        example = steps.make(
            "ngrams", steps.make("to_list", scalars.constant_step([b"a"] * count, "string")), **options
        )
        identify(found.loop.length - len(steps.run(example, {}).values))
    return [found.values, found.splits(op[1].dtype)]


@lowers("Bucketize")
def bucketize(op: Op) -> Value:
    return apply("bucketize", [op[0]], "int32", boundaries=np.array(op.attrs["boundaries"], np.float32))
